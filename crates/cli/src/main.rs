//! The `tapegrad` command. Each subcommand is a module with its `Args` and their `run`.

mod bench;
mod check;
mod demo;
mod predict;
mod reading;
mod train;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Neural networks on a CPU, with tape-based autodiff.
#[derive(Parser)]
#[command(name = "tapegrad", version)]
enum Command {
    Train(train::Args),
    Predict(predict::Args),
    Check(check::Args),
    Bench(bench::Args),
    Demo(demo::Args),
}

impl Command {
    /// Results go to `out`, never through `println!`, which panics on a closed pipe.
    fn run(self, out: &mut dyn Write) -> Result<()> {
        match self {
            Self::Train(args) => args.run(out)?,
            Self::Predict(args) => args.run(out)?,
            Self::Check(args) => args.run(out)?,
            Self::Bench(args) => args.run(out)?,
            Self::Demo(args) => args.run(out)?,
        }
        Ok(out.flush()?)
    }
}

/// Says something that is no result. A standard error that cannot take it stops nothing.
fn remark(text: impl Display) {
    _ = writeln!(io::stderr(), "{text}");
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
}

fn main() -> ExitCode {
    match Command::parse().run(&mut io::stdout()) {
        // A reader such as `head` leaves once it has what it wants.
        Err(error) if !is_closed_pipe(&error) => {
            remark(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
