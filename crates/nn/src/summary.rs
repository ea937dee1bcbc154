//! The printed table of a model's parameters.

use std::fmt;

use tapegrad_autodiff::{Float, Param};

/// The name, shape and size of each parameter of a model. See [`Module::summary`](crate::Module::summary).
#[derive(Clone, Debug)]
pub struct Summary {
    rows: Vec<Row>,
    number_type: &'static str,
}

#[derive(Clone, Debug)]
struct Row {
    name: String,
    shape: String,
    len: usize,
    role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Trainable,
    Frozen,
    Buffer,
}

impl Summary {
    pub(crate) fn new<T: Float>(params: Vec<(String, &Param<T>)>) -> Self {
        let row = |(name, param): (String, &Param<T>)| Row {
            name,
            shape: format!("{:?}", param.shape()),
            len: param.value().len(),
            role: match (param.is_trainable(), param.is_buffer()) {
                (true, _) => Role::Trainable,
                (false, false) => Role::Frozen,
                (false, true) => Role::Buffer,
            },
        };
        Self { rows: params.into_iter().map(row).collect(), number_type: T::NAME }
    }

    fn count(&self, role: Role) -> usize {
        self.rows.iter().filter(|row| row.role == role).map(|row| row.len).sum()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.rows.iter().map(|row| row.name.chars().count()).fold(4, usize::max);
        let shapes = self.rows.iter().map(|row| row.shape.len()).fold(5, usize::max);
        writeln!(f, "{:names$}  {:shapes$}  {:>10}", "name", "shape", "values")?;
        for Row { name, shape, len, role } in &self.rows {
            let note = match role {
                Role::Trainable => "",
                Role::Frozen => "  frozen",
                Role::Buffer => "  buffer",
            };
            writeln!(f, "{name:names$}  {shape:shapes$}  {len:>10}{note}")?;
        }
        let [trainable, frozen, buffers] =
            [Role::Trainable, Role::Frozen, Role::Buffer].map(|role| self.count(role));
        let number_type = self.number_type;
        write!(f, "{trainable} trainable, {frozen} frozen, {buffers} in buffers ({number_type})")
    }
}
