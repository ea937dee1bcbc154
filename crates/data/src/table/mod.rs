//! Tables as people save them, and their encoding as a network's inputs.

mod builder;
mod cell;
mod column;
mod describe;
mod encoding;
mod feature;
mod kind;
mod layout;
mod number;
mod reader;
mod records;
mod rows;
mod target;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use column::{Cells, Levels};
pub use encoding::TableEncoding;
pub use kind::ColumnKind;
pub use number::DecimalMark;
pub use reader::TableReader;
pub use rows::Rows;
use tapegrad_autodiff::{Float, Tensor};
pub use target::Task;

use crate::error::{DataError, Result, listed, quoted};

#[derive(Clone, Debug)]
struct Column<T> {
    name: String,
    cells: Cells<T>,
}

/// What the file held. The parts of a split share it.
#[derive(Clone, Debug)]
struct Source<T> {
    columns: Vec<Column<T>>,
    /// The line on which each row starts.
    lines: Vec<usize>,
    delimiter: u8,
    mark: DecimalMark,
    origin: Origin,
}

/// Where a table came from, which decides how its columns are known.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    FileWithHeader,
    FileWithoutHeader,
    Array,
}

/// The rows of a CSV or TSV file, with named columns of numbers and text. Printing it says how the
/// file was read. Clones and splits share the cells.
///
/// ```
/// use tapegrad_data::{Table, TableEncoding};
///
/// let text = "id;mass;coat;kind\n1;4,2;short;cat\n2;31,5;long;dog\n3;3,9;long;cat\n4;;short;dog";
/// let table = text.parse::<Table>()?.with_target("kind")?;
/// let (train, test) = table.split(0.25, 7)?;
/// let encoding = TableEncoding::fit(&train)?;
/// let held_out = encoding.classification(&test)?;
/// assert_eq!(held_out.inputs().shape(), [1, encoding.width()]);
/// assert_eq!(encoding.classes(), ["cat", "dog"]);
/// # Ok::<(), tapegrad_data::DataError>(())
/// ```
#[derive(Clone)]
pub struct Table<T: Float = f32> {
    source: Arc<Source<T>>,
    /// The columns that have each folded name.
    by_name: Arc<HashMap<String, Vec<usize>>>,
    path: Option<PathBuf>,
    /// The rows of `source` that belong to this table.
    rows: Vec<usize>,
    kinds: Vec<ColumnKind>,
    target: Option<(usize, Task)>,
    notes: Vec<String>,
}

impl<T: Float> Table<T> {
    fn new(source: Source<T>, kinds: Vec<ColumnKind>, notes: Vec<String>) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (index, column) in source.columns.iter().enumerate() {
            by_name.entry(cell::name_key(&column.name)).or_default().push(index);
        }
        let rows = (0..source.lines.len()).collect();
        let (source, by_name) = (Arc::new(source), Arc::new(by_name));
        Self { source, by_name, path: None, rows, kinds, target: None, notes }
    }

    /// Reads a delimited file, plain or gzip. [`TableReader`] has the options.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        TableReader::default().read(path)
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The name and kind of each column.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = (&str, ColumnKind)> {
        self.source.columns.iter().zip(&self.kinds).map(|(column, &kind)| (&*column.name, kind))
    }

    /// The line of the file on which each row starts.
    pub fn lines(&self) -> impl ExactSizeIterator<Item = usize> {
        self.rows.iter().map(|&row| self.source.lines[row])
    }

    /// What was skipped or renamed while reading, as sentences.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// A column's values, with NaN for missing cells. A word among them is an error.
    pub fn numbers(&self, column: &str) -> Result<Vec<T>> {
        self.numbers_at(self.find(column)?)
    }

    /// A column's cells as text. Numbers may come back in another spelling, rounded to `T`.
    pub fn texts(&self, column: &str) -> Result<Vec<String>> {
        let cells = &self.source.columns[self.find(column)?].cells;
        Ok(self.rows.iter().map(|&row| cells.text(row, self.source.mark)).collect())
    }

    /// Leaves these columns out of any model.
    pub fn ignore(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        self.with_kind(ColumnKind::Ignored, columns)
    }

    /// Overrides the kind of these columns: postal codes as categories, say.
    pub fn with_kind(
        mut self,
        kind: ColumnKind,
        columns: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        for name in columns {
            let index = self.find(name.as_ref())?;
            self.kinds[index] = kind;
        }
        Ok(self)
    }

    /// The given rows in the given order.
    #[track_caller]
    pub fn select_rows(&self, rows: &[usize]) -> Self {
        if let Some(row) = rows.iter().find(|&&row| row >= self.len()) {
            panic!("select_rows: row {row} is out of range for {} rows", self.len());
        }
        Self { rows: rows.iter().map(|&row| self.rows[row]).collect(), ..self.clone() }
    }

    /// Every column that is not ignored as a tensor of shape `[rows, columns]`: unscaled, with NaN
    /// for missing cells. The table's memory is released as the tensor fills.
    pub fn into_tensor(mut self) -> Result<Tensor<T>> {
        const BLOCK_ROWS: usize = 8192;
        let columns: Vec<usize> =
            (0..self.kinds.len()).filter(|&i| self.kinds[i] != ColumnKind::Ignored).collect();
        let (rows, width, in_file_order) = (self.len(), columns.len(), self.rows.is_sorted());
        let mut values = vec![T::zero(); rows * width];
        // From the last row up, so that the columns can shrink while untouched pages fill.
        for start in (0..rows).step_by(BLOCK_ROWS).rev() {
            for (place, &column) in columns.iter().enumerate() {
                let cells = &self.source.columns[column].cells;
                let block = (cells.numbers(&self.rows[start..], self.source.mark))
                    // On a fault, look again from the top, to report the column's first.
                    .or_else(|_| self.numbers_at(column))?;
                let places = values[start * width + place..].iter_mut().step_by(width);
                places.zip(block).for_each(|(place, value)| *place = value);
            }
            if in_file_order && let Some(source) = Arc::get_mut(&mut self.source) {
                source.columns.iter_mut().for_each(|c| c.cells.truncate(self.rows[start] + 1));
            }
            self.rows.truncate(start);
        }
        Ok(Tensor::from_vec(values, [rows, width]))
    }

    /// The column of exactly this name, or else the only one that differs in case or spacing.
    fn find(&self, name: &str) -> Result<usize> {
        let alike = self.by_name.get(&cell::name_key(name)).map_or(&[][..], Vec::as_slice);
        let exact = alike.iter().find(|&&index| self.name(index) == name);
        let cause = match (exact, alike) {
            (Some(&index), _) | (None, &[index]) => return Ok(index),
            (None, []) => format!(
                "there is no column {}; the columns are {}",
                quoted(name),
                listed(self.columns().map(|(name, _)| name))
            ),
            (None, _) => format!(
                "{} could be any of the columns {}",
                quoted(name),
                listed(alike.iter().map(|&index| self.name(index)))
            ),
        };
        Err(self.error(cause))
    }

    fn name(&self, column: usize) -> &str {
        &self.source.columns[column].name
    }

    fn numbers_at(&self, column: usize) -> Result<Vec<T>> {
        let mark = self.source.mark;
        self.source.columns[column].cells.numbers(&self.rows, mark).map_err(|row| {
            self.cell_error(column, row, |text| match number::parse(text, mark) {
                Some(_) => "is too large for f32".to_owned(),
                None if number::decimal_clue(text).is_some() => {
                    format!("does not fit the file's {}", describe::decimal_mark(mark))
                }
                None if cell::unit(text, mark).is_some() => {
                    "is not a plain number; remove the unit, or leave the column out".into()
                }
                None => {
                    "is not a number; correct or empty the cell, or leave the column out".into()
                }
            })
        })
    }

    fn levels_at(&self, column: usize) -> Result<Levels> {
        self.source.columns[column].cells.levels(&self.rows, self.source.mark).map_err(|row| {
            self.cell_error(column, row, |_| {
                format!("has too many digits for a label in {}", T::NAME)
            })
        })
    }

    fn error(&self, cause: impl Into<String>) -> DataError {
        DataError::new(cause).in_file(self.path.as_deref())
    }

    /// An error that quotes a cell of `source`, followed by what `fault` says of its text.
    fn cell_error(&self, column: usize, row: usize, fault: impl Fn(&str) -> String) -> DataError {
        let text = self.source.columns[column].cells.text(row, self.source.mark);
        self.error(format!("{} {}", quoted(&text), fault(&text)))
            .at_line(self.source.lines[row])
            .in_column(self.name(column))
    }
}

/// Reads a table from the text of a CSV file.
impl<T: Float> std::str::FromStr for Table<T> {
    type Err = DataError;

    fn from_str(text: &str) -> Result<Self> {
        TableReader::default().read_from(text.as_bytes())
    }
}
