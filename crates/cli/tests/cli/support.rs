use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// A folder to run the command in.
pub struct Folder(TempDir);

impl Folder {
    /// It starts with `plants.csv`.
    pub fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("plants.csv", &plants());
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tapegrad"));
        command.current_dir(self.0.path()).args(arguments.split(' '));
        command
    }

    /// Standard output and standard error of a run that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> (String, String) {
        let output = self.command(arguments).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(output.status.success(), "{arguments}: {err}");
        (out, err)
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).0).unwrap()
    }

    /// Asserts an orderly failure whose message has each of `causes`.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, causes: &[&str]) {
        let output = self.command(arguments).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(matches!(output.status.code(), Some(1 | 2)), "{arguments}: {message}");
        assert!(causes.iter().all(|cause| message.contains(cause)), "{arguments}: {message}");
    }
}

/// 120 rows in which the other columns decide both `kind` and `height`.
pub fn plants() -> String {
    let row = |id: usize| {
        let (water, light) = ((id * 37 % 100) as f64 / 10.0 + 0.05, (id * 11 % 23) as f64 + 0.5);
        let (soil, gain) = [("clay", 0.0), ("sand", 5.0), ("loam", 20.0)][id % 3];
        let kind = if water > 5.0 { "fern" } else { "cactus" };
        format!("{id},{water:.2},{light},{soil},{:.2},{kind}\n", 3.0 * water + light + gain)
    };
    "id,water,light,soil,height,kind\n".to_owned() + &(1..=120).map(row).collect::<String>()
}

/// The text with each line's cells chosen by their places.
pub fn columns(text: &str, places: &[usize]) -> String {
    let line = |line: &str| {
        let cells: Vec<&str> = line.split(',').collect();
        places.iter().map(|&place| cells[place]).collect::<Vec<_>>().join(",") + "\n"
    };
    text.lines().map(line).collect()
}
