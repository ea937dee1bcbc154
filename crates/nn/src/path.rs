//! The names of parameters.

use std::fmt;

/// Where a parameter lies in a model. It prints as PyTorch names it: `layers.0.weight`.
///
/// A path is a list on the stack, so walking a model builds no strings.
#[derive(Clone, Copy)]
pub struct ParamPath<'a>(Option<(&'a ParamPath<'a>, Segment<'a>)>);

#[derive(Clone, Copy)]
enum Segment<'a> {
    Field(&'a str),
    Index(usize),
}

impl ParamPath<'_> {
    /// The empty path of the model itself.
    pub const ROOT: ParamPath<'static> = ParamPath(None);

    /// The path of a named part.
    #[inline]
    pub fn field<'a>(&'a self, name: &'a str) -> ParamPath<'a> {
        ParamPath(Some((self, Segment::Field(name))))
    }

    /// The path of a numbered part.
    #[inline]
    pub fn index(&self, index: usize) -> ParamPath<'_> {
        ParamPath(Some((self, Segment::Index(index))))
    }
}

impl fmt::Display for ParamPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((parent, last)) = self.0 else { return Ok(()) };
        if parent.0.is_some() {
            write!(f, "{parent}.")?;
        }
        match last {
            Segment::Field(name) => f.write_str(name),
            Segment::Index(index) => write!(f, "{index}"),
        }
    }
}

impl fmt::Debug for ParamPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
