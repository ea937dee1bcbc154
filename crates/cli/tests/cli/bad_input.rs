use crate::support::{Folder, columns, plants};

#[test]
fn faults_in_a_table_are_named() {
    let folder = Folder::new();
    for (text, causes) in [
        (plants().replace("\n7,5.95,", "\n7,wet,"), &["line 8", "water", "wet"][..]),
        (plants().replace("\n7,5.95,", "\n7,"), &["line 8"]),
        (plants().replace(".5,", ".5 lx,"), &["line 2", "light", "unit"]),
        (plants().replace("fern", "cactus"), &["kind", "needs two"]),
        (plants().replace("kind", "sort"), &["no column \"kind\"", "sort"]),
        ("water,kind\n".to_owned(), &["no rows"]),
        ("water,kind\n1,a\n2,b\n".to_owned(), &["too few rows"]),
        (String::new(), &["bad.csv"]),
    ] {
        folder.write("bad.csv", &text);
        folder.refuses("train bad.csv --target kind", causes);
    }
}

#[test]
fn bad_options_are_refused_and_lose_nothing() {
    let folder = Folder::new();
    for (options, cause) in [
        ("--hidden 0", "--hidden"),
        ("--hidden 100000,100000", "limit"),
        ("--holdout 1", "between 0 and 1"),
        ("--rate nan", "--rate"),
        ("--ignore water,colour", "no column \"colour\""),
        ("--task regression", "not a number"),
        ("--out ./plants.csv", "would replace the table"),
        ("--out both --plot both", "would replace the model"),
        ("--out absent/model", "folder"),
        ("--plot plot.png", ".svg"),
    ] {
        folder.refuses(&format!("train plants.csv --target kind {options}"), &[cause]);
    }
    assert_eq!(folder.read("plants.csv"), plants());
}

#[test]
fn predict_names_what_does_not_fit_the_model() {
    let folder = Folder::new();
    folder.run("train plants.csv --target kind --epochs 3 --out model");
    folder.write("new.csv", &plants().replace("sand", "peat"));
    let (out, warning) = folder.run("predict model new.csv");
    assert!(out.lines().count() == 121 && warning.contains("peat"), "{warning}");
    folder.write("new.csv", &columns(&plants(), &[1, 3, 4]));
    folder.refuses("predict model new.csv", &["no column \"light\""]);
    folder.refuses("predict plants.csv model", &["not a safetensors file"]);
}

#[test]
fn columns_without_names_cannot_shift() {
    let folder = Folder::new();
    let body = plants().split_once('\n').unwrap().1.to_owned();
    folder.write("bare.csv", &columns(&body, &[4, 1, 2, 0]));
    let mut train = folder.command("train bare.csv --epochs 3 --out model");
    train.args(["--target", "column 1", "--ignore", "column 4"]);
    assert!(train.output().unwrap().status.success());
    folder.run("predict model bare.csv");
    folder.write("shifted.csv", &columns(&body, &[1, 2, 0]));
    folder.refuses("predict model shifted.csv", &["3 columns", "all 4"]);
}

#[test]
fn a_closed_pipe_ends_quietly_and_keeps_the_model() {
    let folder = Folder::new();
    for arguments in ["train plants.csv --target kind --epochs 3 --out m", "predict m plants.csv"] {
        let (_, writer) = std::io::pipe().unwrap();
        let output = folder.command(arguments).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

/// A limit on the size of files makes writes fail as a full disk does.
#[cfg(unix)]
#[test]
fn a_failed_write_is_an_error_and_keeps_the_old_model() {
    let folder = Folder::new();
    folder.run("train plants.csv --target height --epochs 3 --out model");
    let old = std::fs::read(folder.path("model")).unwrap();
    for arguments in ["train plants.csv --target kind --out model", "predict model plants.csv >out"]
    {
        let script = format!("trap '' XFSZ; ulimit -f 1; exec \"$0\" {arguments}");
        let mut shell = std::process::Command::new("sh");
        shell.current_dir(folder.path("")).args(["-c", &script, env!("CARGO_BIN_EXE_tapegrad")]);
        let output = shell.output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("too large"), "{output:?}");
    }
    assert_eq!(std::fs::read(folder.path("model")).unwrap(), old);
}

#[cfg(unix)]
#[test]
fn saving_through_a_link_keeps_the_link() {
    let folder = Folder::new();
    folder.write("real", "");
    std::os::unix::fs::symlink("real", folder.path("link")).unwrap();
    folder.run("train plants.csv --target kind --epochs 3 --out link");
    assert!(folder.path("link").is_symlink());
    folder.run("predict real plants.csv");
}
