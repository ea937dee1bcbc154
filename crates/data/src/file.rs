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

/// Writes a new file beside `path` and renames it, so that a failure leaves the old one whole. The
/// new file gets the old one's permissions.
///
/// A link is followed, and a pipe or a device is written to, since renaming would destroy them.
pub fn replace_file(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let old = path.metadata().ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return write_through(&File::options().write(true).open(path)?, write);
    }
    let fill = |draft: &File| {
        // Some file systems have no permissions to set.
        _ = old.map(|old| draft.set_permissions(old.permissions()));
        write_through(draft, write)?;
        draft.sync_all()
    };
    let path = &path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let (folder, drafts) = (path.parent().unwrap_or(path), tempfile::Builder::new());
    #[cfg(target_os = "linux")]
    if let Some(draft) = unnamed::create(folder) {
        fill(&draft)?;
        return Ok(drafts.make_in(folder, |name| unnamed::link(&draft, name))?.persist(path)?);
    }
    // Created by hand to get ordinary permissions, not a temporary file's private ones.
    let draft = drafts.make_in(folder, |name| File::create_new(name))?;
    fill(draft.as_file())?;
    draft.persist(path)?;
    Ok(())
}

/// Files that have no name until they are complete, so that a killed process leaves no draft.
#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, OFlags};

    use super::{File, Path, io};

    /// `None` where the system has no such files, or could not name one later.
    pub fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = rustix::fs::open(folder, flags, 0o666.into()).ok()?.into();
        Path::new(&handle(&file)).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn handle(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }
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
