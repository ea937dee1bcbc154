//! The look of the progress bar.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::Status;

pub(super) fn new() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}%  {eta} left  {msg}")
        .expect("the template is valid");
    // Left where it stands, so that a run that stops early does not show as complete.
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::Abandon)
}

pub(super) fn message<M: ?Sized, T>(status: &Status<'_, M, T>) -> String {
    let validation = status.validation_loss.map(|loss| format!("  validation {loss:.4}"));
    format!("epoch {}  loss {:.4}{}", status.epoch, status.loss, validation.unwrap_or_default())
}
