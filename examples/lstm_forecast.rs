//! Forecasts next month's turnover of electrical equipment with an LSTM that reads two years.

use tapegrad::prelude::*;

const WINDOW: usize = 24;
const HELD_OUT: usize = 48;

#[derive(Module)]
struct Forecaster {
    lstm: Lstm,
    head: Linear,
}

impl Layer for Forecaster {
    /// From `[batch, months]` to `[batch, 1]`. The LSTM sees how each month differs from the same
    /// month a year before, and forecasts the next such difference.
    fn forward<'t>(&self, past: Var<'t>) -> Var<'t> {
        let changes = (past.slice(1, 12..) - past.slice(1, ..-12)) / 10.0;
        let next_change = self.head.forward(self.lstm.last(changes.unsqueeze(-1)));
        past.slice(1, -12..-11) + next_change * 10.0
    }
}

fn main() -> Result<(), TrainError> {
    let series = datasets::electrical_equipment::<f32>();
    let (seen, test) = Dataset::sliding_windows(&series.values, WINDOW, 1).split_in_order(HELD_OUT);
    let (train, validation) = seen.split_in_order(24);

    let rng = &mut seeded(0);
    let mut model = Forecaster { lstm: Lstm::new(1, 16, rng), head: Linear::new(16, 1, rng) };
    let history = Trainer::new(Adam::new(1e-2))
        .clip_norm(1.0)
        .fit(&mut model, &train)
        .epochs(300)
        .validate(&validation)
        .early_stopping(30)
        .run(|model, past, next| model.forward(past).mse(next))?;
    println!("Stopped after {} epochs", history.losses.len());

    println!("Mean absolute percentage error over the {HELD_OUT} held-out months");
    let last_year = test.inputs().narrow(1, WINDOW - 12, 1);
    for (name, forecast) in [("LSTM", model.predict(test.inputs())), ("last year", last_year)] {
        let errors = forecast.zip_map(test.targets(), |guess, truth| (guess / truth - 1.0).abs());
        let mean = errors.values().iter().sum::<f32>() / HELD_OUT as f32;
        println!("  {name:10} {:.2}%", 100.0 * mean);
    }
    Ok(())
}
