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
pub fn replace_file(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new(""));
    // Created by hand to get ordinary permissions, not a temporary file's private ones.
    let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    let mut writer = BufWriter::new(draft.as_file());
    write(&mut writer)?;
    writer.flush()?;
    drop(writer);
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

/// The bytes of `source`, unpacked if they are in the gzip format.
pub(crate) fn gunzipped<'a>(mut source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    source.by_ref().take(2).read_to_end(&mut magic)?;
    let is_gzip = magic == [0x1f, 0x8b];
    let whole = Cursor::new(magic).chain(source);
    Ok(if is_gzip { Box::new(flate2::read::MultiGzDecoder::new(whole)) } else { Box::new(whole) })
}
