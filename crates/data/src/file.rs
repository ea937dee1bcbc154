//! Opening and replacing files.

use std::fs::File;
use std::io::{self, BufWriter, Cursor, Read, Write};
use std::path::Path;

use crate::error::{DataError, Result};

/// Runs `read` on the file, and names the file in any error.
pub(crate) fn read<V>(path: &Path, read: impl FnOnce(File) -> Result<V>) -> Result<V> {
    File::open(path).map_err(DataError::from).and_then(read).map_err(|e| e.in_file(Some(path)))
}

/// [`replace_file`], which names the file in any error.
pub(crate) fn replace(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    replace_file(path, write).map_err(|cause| DataError::from(cause).in_file(Some(path)))
}

/// Writes a new file beside `path` and renames it, so that a failure leaves the old one whole.
/// A link is followed, and a pipe or a device is written to, since renaming would destroy them.
pub fn replace_file(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    if path.metadata().is_ok_and(|old| !old.is_file()) {
        return write_through(&File::options().write(true).open(path)?, write);
    }
    let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(Path::new(""));
    // Created by hand to get ordinary permissions, not a temporary file's private ones.
    let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    write_through(draft.as_file(), write)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

fn write_through(
    file: &File,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let mut writer = BufWriter::new(file);
    write(&mut writer)?;
    writer.flush()
}

/// The bytes of `source`, unpacked if they are in the gzip format.
pub(crate) fn gunzipped<'a>(mut source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    source.by_ref().take(2).read_to_end(&mut magic)?;
    let is_gzip = magic == [0x1f, 0x8b];
    let whole = Cursor::new(magic).chain(source);
    Ok(if is_gzip { Box::new(flate2::read::MultiGzDecoder::new(whole)) } else { Box::new(whole) })
}
