//! Replacing a file.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;

use tapegrad_data::replace_file;

#[test]
fn a_draft_stays_unseen_and_takes_over_the_permissions() {
    let folder = tempfile::tempdir().unwrap();
    let (path, files) = (folder.path().join("model"), || fs::read_dir(&folder).unwrap().count());
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();

    replace_file(&path, |_| Err(io::ErrorKind::StorageFull.into())).unwrap_err();
    assert_eq!((fs::read_to_string(&path).unwrap(), files()), ("old".into(), 1));

    let write = |file: &mut io::BufWriter<&fs::File>| {
        assert_eq!(files(), 1, "a kill would leave a draft");
        file.write_all(b"new")
    };
    replace_file(&path, write).unwrap();
    assert_eq!((fs::read_to_string(&path).unwrap(), files()), ("new".into(), 1));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
