//! The options for the network and its training.

use std::num::NonZero;

use tapegrad::{Mlp, MlpSettings};

#[derive(clap::Args)]
#[command(next_help_heading = "Network")]
pub struct Network {
    /// The widths of the hidden layers [default: 128]
    #[arg(long, value_name = "WIDTHS", value_delimiter = ',')]
    hidden: Option<Vec<NonZero<usize>>>,
    /// The learning rate
    #[arg(long, default_value_t = MlpSettings::default().rate, value_parser = fraction)]
    rate: f64,
    /// AdamW's weight decay
    #[arg(long, value_name = "DECAY", value_parser = decay)]
    #[arg(default_value_t = MlpSettings::default().weight_decay)]
    weight_decay: f64,
    /// The rows in a step [default: a sixteenth of all, from 16 to 256]
    #[arg(long, value_name = "ROWS")]
    batch: Option<NonZero<usize>>,
    /// The most passes over the rows [default: 200]
    #[arg(long, value_name = "N")]
    epochs: Option<NonZero<usize>>,
    /// Run all the epochs, with no rows set aside to tell when to stop
    #[arg(long)]
    no_early_stopping: bool,
    /// Weigh the classes so that rare ones count as much as common ones
    #[arg(long)]
    balanced: bool,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|&rate| rate > 0.0 && rate <= 1.0);
    rate.ok_or("expected a number above 0 and at most 1")
}

fn decay(text: &str) -> Result<f64, &'static str> {
    let decay = text.parse().ok().filter(|decay| (0.0..=100.0).contains(decay));
    decay.ok_or("expected a number from 0 to 100")
}

impl Network {
    pub fn settings(&self, seed: u64) -> MlpSettings {
        let defaults = MlpSettings::default();
        let hidden = self.hidden.as_ref().map(|all| all.iter().map(|width| width.get()).collect());
        MlpSettings {
            hidden: hidden.unwrap_or(defaults.hidden),
            rate: self.rate,
            weight_decay: self.weight_decay,
            batch_size: self.batch.map(NonZero::get),
            epochs: self.epochs.map_or(defaults.epochs, NonZero::get),
            early_stopping: !self.no_early_stopping,
            balanced: self.balanced,
            seed,
            progress: true,
            ..defaults
        }
    }
}

/// From the input to the output.
pub fn widths(network: &Mlp) -> Vec<usize> {
    let shapes = || network.layers.iter().map(|layer| layer.weight.shape());
    shapes().take(1).map(|shape| shape[1]).chain(shapes().map(|shape| shape[0])).collect()
}
