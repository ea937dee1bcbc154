//! Checks the files that `train` will write, before it spends any time.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub fn check(table: &Path, model: Option<&Path>, plot: Option<&Path>) -> Result<()> {
    if let Some(plot) = plot {
        let is_svg = plot.extension().is_none_or(|ending| ending.eq_ignore_ascii_case("svg"));
        ensure!(is_svg, "--plot {}: the plot is SVG, so its name must end in .svg", plot.display());
    }
    let mut taken = Vec::from_iter(table.canonicalize().map(|path| (path, "the table")));
    for (path, option, holds) in [(model, "--out", "the model"), (plot, "--plot", "the plot")] {
        let Some(path) = path else { continue };
        let argument = format!("{option} {}", path.display());
        let resolved = resolve(path).with_context(|| argument.clone())?;
        if let Some((_, other)) = taken.iter().find(|(other, _)| *other == resolved) {
            anyhow::bail!("{argument} would replace {other}");
        }
        taken.push((resolved, holds));
    }
    Ok(())
}

/// The one true name of a file that need not exist yet.
fn resolve(path: &Path) -> Result<PathBuf> {
    ensure!(!path.is_dir(), "this is a folder");
    path.canonicalize().or_else(|_| {
        let path = std::path::absolute(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).context("this names no file")?;
        Ok(folder.canonicalize().context("its folder cannot be opened")?.join(name))
    })
}
