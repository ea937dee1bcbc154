//! The options for reading a table, which `train` and `predict` share.

use std::io;
use std::path::Path;

use anyhow::Result;
use tapegrad::data::{DecimalMark, Table, TableReader};

#[derive(clap::Args)]
#[command(next_help_heading = "Reading (found from the file unless given)")]
pub struct Reading {
    /// The character between cells, or `tab`
    #[arg(long, value_name = "CHARACTER", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The decimal mark
    #[arg(long, value_name = "MARK")]
    decimal_mark: Option<Mark>,
    /// The text encoding of a file that is not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Whether the first row names the columns
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new())]
    header: Option<bool>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mark {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err("expected one ASCII character, or `tab`"),
    }
}

impl Reading {
    /// Reads the file, or standard input for `-`. In `f64`, large numbers keep their last digits.
    pub fn read(&self, path: &Path) -> Result<Table<f64>> {
        let reader = TableReader {
            delimiter: self.delimiter,
            decimal_mark: self.decimal_mark.map(|mark| match mark {
                Mark::Point => DecimalMark::Point,
                Mark::Comma => DecimalMark::Comma,
            }),
            header: self.header,
            encoding: self.encoding.clone(),
        };
        Ok(if path == Path::new("-") {
            reader.read_from(io::stdin())?
        } else {
            reader.read(path)?
        })
    }
}
