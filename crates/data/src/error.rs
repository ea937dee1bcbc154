//! Why a file could not be used, and the pieces of such messages.

use std::path::{Path, PathBuf};
use std::{fmt, io};

pub(crate) type Result<T> = std::result::Result<T, DataError>;

/// Why a file could not be read, written or used, and where in it the cause lies.
pub struct DataError {
    path: Option<PathBuf>,
    line: Option<usize>,
    column: Option<String>,
    cause: io::Error,
}

impl DataError {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        io::Error::new(io::ErrorKind::InvalidData, cause.into()).into()
    }

    pub(crate) fn in_file(self, path: Option<&Path>) -> Self {
        Self { path: path.map(Path::to_owned), ..self }
    }

    pub(crate) fn at_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }

    pub(crate) fn in_column(self, name: &str) -> Self {
        Self { column: Some(name.to_owned()), ..self }
    }

    /// The line of the file, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// The name of the column.
    pub fn column(&self) -> Option<&str> {
        self.column.as_deref()
    }

    /// The operating system's reason, or `InvalidData` if the contents are at fault.
    pub fn kind(&self) -> io::ErrorKind {
        self.cause.kind()
    }
}

impl From<io::Error> for DataError {
    fn from(cause: io::Error) -> Self {
        Self { path: None, line: None, column: None, cause }
    }
}

impl fmt::Display for DataError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = [
            self.path.as_ref().map(|path| path.display().to_string()),
            self.line.map(|line| format!("line {line}")),
            self.column.as_ref().map(|name| format!("column {}", quoted(name))),
        ];
        match place.into_iter().flatten().collect::<Vec<_>>().join(", ").as_str() {
            "" => write!(f, "{}", self.cause),
            place => write!(f, "{place}: {}", self.cause),
        }
    }
}

/// The same as `Display`, because this is what `?` in `main` and `unwrap` print.
impl fmt::Debug for DataError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for DataError {}

/// A user's text for a message: quoted, cut short, and with control characters escaped.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The first few of `texts` for a message.
pub(crate) fn listed<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 12;
    let mut texts = texts.into_iter();
    let shown = texts.by_ref().take(SHOWN).map(quoted).collect::<Vec<_>>().join(", ");
    match texts.count() {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

/// "1 row" or "2 rows".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
