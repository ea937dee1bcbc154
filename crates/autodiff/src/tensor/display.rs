//! Printing, with aligned columns and the middle of long axes left out.

use std::fmt;

use tapegrad_kernels::Float;

use super::Tensor;

/// Tensors with more elements than this show only the ends of each axis.
const SHOWN_IN_FULL: usize = 200;
const EDGE: usize = 3;

enum Piece {
    Number(String),
    Text(String),
}

impl<T: Float> Tensor<T> {
    fn pieces(&self, axis: usize, offset: usize, digits: usize, pieces: &mut Vec<Piece>) {
        let Some(&len) = self.shape().get(axis) else {
            let value = self.data[offset];
            let plain = value.is_zero() || (1e-3..1e6).contains(&value.abs().as_f64());
            let text =
                if plain { format!("{value:.digits$}") } else { format!("{value:.digits$e}") };
            return pieces.push(Piece::Number(text));
        };
        let separator = match self.rank() - axis - 1 {
            0 => ", ".to_owned(),
            inner => format!(",{}{}", "\n".repeat(inner), " ".repeat(axis + 1)),
        };
        let cut = self.len() > SHOWN_IN_FULL && len > 2 * EDGE;
        let (head, tail) = if cut { (EDGE, len - EDGE) } else { (len, len) };
        pieces.push(Piece::Text("[".into()));
        for i in (0..head).chain(tail..len) {
            if i > 0 {
                pieces.push(Piece::Text(separator.clone()));
            }
            if i == tail {
                pieces.push(Piece::Text(format!("...{separator}")));
            }
            self.pieces(axis + 1, offset + i * self.layout.strides[axis], digits, pieces);
        }
        pieces.push(Piece::Text("]".into()));
    }
}

/// Shows four decimals unless the format asks for another precision.
impl<T: Float> fmt::Display for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("[]");
        }
        let mut pieces = Vec::new();
        self.pieces(0, self.layout.offset, f.precision().unwrap_or(4), &mut pieces);
        let width_of = |piece: &Piece| if let Piece::Number(text) = piece { text.len() } else { 0 };
        let width = pieces.iter().map(width_of).max().unwrap_or(0);
        pieces.iter().try_for_each(|piece| match piece {
            Piece::Number(text) => write!(f, "{text:>width$}"),
            Piece::Text(text) => f.write_str(text),
        })
    }
}

impl<T: Float> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Tensor<{}>{:?}{}",
            T::NAME,
            self.shape(),
            if self.rank() > 1 { "\n" } else { " " }
        )?;
        fmt::Display::fmt(self, f)
    }
}
