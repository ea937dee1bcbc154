//! Einstein summation, as a series of contractions of two.

use std::iter::repeat_n;

use smallvec::SmallVec;
use tapegrad_kernels::{Dims, Float};

use crate::graph::{AxisSet, Pattern, Reduction, Reindex, Step};
use crate::tape::{Operand, Var};
use crate::tensor::Shape;
use crate::tensor::shape::MAX_RANK;

/// What an axis is called. Those under `...` are numbered from the last, and sort before letters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    Dotted(std::cmp::Reverse<usize>),
    Letter(char),
}

type Names = SmallVec<Name, 8>;

/// The names in one term, where `dotted` says how many axes `...` covers given how many letters there are.
fn names(term: &str, dotted: impl FnOnce(usize) -> usize) -> Result<Names, String> {
    let letters = |text: &str| -> Result<Names, String> {
        let name = |c: char| match c.is_ascii_alphabetic() {
            true => Ok(Name::Letter(c)),
            false => Err(format!("{c:?} is not a letter")),
        };
        text.chars().filter(|c| !c.is_whitespace()).map(name).collect()
    };
    let Some((before, after)) = term.split_once("...") else { return letters(term) };
    let (mut names, after) = (letters(before)?, letters(after)?);
    let dots = dotted(names.len() + after.len());
    names.extend((0..dots).rev().map(|from_end| Name::Dotted(std::cmp::Reverse(from_end))));
    names.extend(after);
    Ok(names)
}

/// An equation with a label for each name. The output's come first, in its order.
struct Equation {
    /// The label of each axis of each operand.
    operands: SmallVec<Dims, 3>,
    out: AxisSet,
    /// The length of each label.
    extents: Dims,
}

impl Equation {
    fn parse(text: &str, shapes: &[Shape]) -> Result<Self, String> {
        let (left, right) = text.split_once("->").map_or((text, None), |(l, r)| (l, Some(r)));
        if left.split(',').count() != shapes.len() {
            return Err("there is not one term for each operand".to_owned());
        }
        let mut terms = SmallVec::<Names, 3>::new();
        for (term, shape) in left.split(',').zip(shapes) {
            let names = names(term, |letters| shape.len().saturating_sub(letters))?;
            if names.len() != shape.len() {
                return Err(format!("the term {term:?} does not fit the shape {shape:?}"));
            }
            terms.push(names);
        }
        let uses = |name: &Name| terms.iter().flatten().filter(|&other| other == name).count();
        let mut all: Names = terms.iter().flatten().copied().collect();
        all.sort_unstable();
        all.dedup();
        if all.len() > MAX_RANK {
            return Err(format!("there are more than {MAX_RANK} different axes"));
        }
        let is_dotted = |name: &&Name| matches!(name, Name::Dotted(_));
        let mut order = match right {
            Some(term) => names(term, |_| all.iter().filter(is_dotted).count())?,
            None => all.iter().filter(|name| is_dotted(name) || uses(name) == 1).copied().collect(),
        };
        if (0..order.len()).any(|i| uses(&order[i]) == 0 || order[..i].contains(&order[i])) {
            return Err("a letter of the output is repeated or is in no operand".to_owned());
        }
        let (out, mut extents) =
            (AxisSet::all(order.len()), Dims::from_iter(repeat_n(1, all.len())));
        let mut operands = SmallVec::new();
        for (names, shape) in terms.iter().zip(shapes) {
            let mut labels = Dims::new();
            for (name, &len) in names.iter().zip(&**shape) {
                let label = order.iter().position(|known| known == name).unwrap_or_else(|| {
                    order.push(*name);
                    order.len() - 1
                });
                let twin = labels.iter().position(|&earlier| earlier == label);
                let stretches =
                    twin.map_or(len == 1 || extents[label] == 1, |twin| shape[twin] == len);
                if !stretches && (len != extents[label] || twin.is_some()) {
                    return Err("two axes with one name differ in length".to_owned());
                }
                if len != 1 {
                    extents[label] = len;
                }
                labels.push(label);
            }
            operands.push(labels);
        }
        Ok(Self { operands, out, extents })
    }
}

/// A value whose axes are these labels, in rising order.
#[derive(Clone, Copy)]
struct Term<'t, T> {
    value: Var<'t, T>,
    labels: AxisSet,
}

impl<'t, T: Float> Term<'t, T> {
    /// Orders the axes, takes diagonals where a label repeats, and drops the axes that stretch.
    #[track_caller]
    fn new(value: Var<'t, T>, axes: &[usize], extents: &[usize]) -> Self {
        let own = value.shape();
        let full = || (0..axes.len()).filter(|&axis| own[axis] == extents[axes[axis]]);
        let labels: AxisSet = full().map(|axis| axes[axis]).collect();
        if labels.iter().eq(axes.iter().copied()) {
            return Self { value, labels };
        }
        let step =
            |label| Step { source: full().filter(|&axis| axes[axis] == label).collect(), by: 1 };
        let shape: Dims = labels.iter().map(|label| extents[label]).collect();
        let view = Reindex::new(own.len(), labels.iter().map(step));
        Self { value: value.view("einsum", view, &shape), labels }
    }

    /// Sums over the labels that are not `needed`.
    #[track_caller]
    fn keeping(self, needed: AxisSet) -> Self {
        let unneeded = self.labels.iter().enumerate().filter(|&(_, label)| !needed.contains(label));
        let value =
            self.value.reduce(Reduction::Sum, unneeded.map(|(axis, _)| axis).collect(), false);
        Self { value, labels: AxisSet(self.labels.0 & needed.0) }
    }
}

impl<'t, T: Float> Var<'t, T> {
    /// Einstein summation, in NumPy's notation. Of many operands, the pair that is cheapest to
    /// multiply goes first.
    ///
    /// ```
    /// use tapegrad_autodiff::{Tape, Var, tensor};
    ///
    /// let tape = Tape::<f64>::new();
    /// let (x, a) = (tape.input(&tensor![1.0, 2.0]), tape.input(&tensor![[1.0, 2.0], [3.0, 4.0]]));
    /// assert_eq!(Var::einsum("i,ij,j->", &[x, a, x]).item(), 27.0);
    /// ```
    #[track_caller]
    pub fn einsum(equation: &str, operands: &[Self]) -> Self {
        let shapes: SmallVec<Shape, 3> = operands.iter().map(|operand| operand.shape()).collect();
        let Equation { operands: axes, out, extents } = match Equation::parse(equation, &shapes) {
            Ok(parsed) => parsed,
            Err(reason) => panic!("einsum: in {equation:?} on the shapes {shapes:?}, {reason}"),
        };
        let mut terms = SmallVec::<Term<'t, T>, 3>::new();
        for (operand, axes) in operands.iter().zip(&axes) {
            terms.push(Term::new(operand.on(operands[0].tape), axes, &extents));
        }
        let work =
            |labels: AxisSet| labels.iter().map(|label| extents[label] as f64).product::<f64>();
        loop {
            let pairs = (0..terms.len()).flat_map(|j| (0..j).map(move |i| (i, j)));
            let cost = |&(i, j): &(usize, usize)| work(terms[i].labels | terms[j].labels);
            let Some((i, j)) = pairs.min_by(|a, b| cost(a).total_cmp(&cost(b))) else {
                return terms[0].keeping(out).value;
            };
            let (b, a) = (terms.remove(j), terms.remove(i));
            let needed = terms.iter().fold(out, |needed, term| needed | term.labels);
            let (a, b) = (a.keeping(needed | b.labels), b.keeping(needed | a.labels));
            let labels = AxisSet((a.labels | b.labels).0 & needed.0);
            let pattern = Pattern { a: a.labels, b: b.labels, out: labels };
            terms.insert(i, Term { value: a.value.contract("einsum", b.value, pattern), labels });
        }
    }
}
