//! Forecasts next month's turnover of electrical equipment from the last 13 months.

use tapegrad::prelude::*;

const WINDOW: usize = 13;
const HELD_OUT: usize = 48;

fn main() -> Result<(), TrainError> {
    let series = datasets::electrical_equipment::<f64>();
    let (train, test) =
        Dataset::sliding_windows(&series.values, WINDOW, 1).split_in_order(HELD_OUT);
    let (past, next) = (StandardScaler::fit(train.inputs()), StandardScaler::fit(train.targets()));
    let (inputs, targets) = (past.transform(train.inputs()), next.transform(train.targets()));

    let mut model = Mlp::new([WINDOW, 8, 1], Activation::Tanh, &mut seeded(0));
    Lbfgs::new(200).minimize(&mut model, |model, tape| {
        let error = model.forward(tape.input(&inputs)).squared_error_cost(&targets);
        error + model.l2_penalty(tape, 0.1 / train.len() as f64)
    })?;

    let actual = test.targets().to_vec();
    let forecast = next.inverse_transform(&model.predict(&past.transform(test.inputs()))).to_vec();
    let last_year = test.inputs().narrow(1, WINDOW - 12, 1).to_vec();

    println!("month     actual  forecast  last year");
    let months = &series.months[series.months.len() - HELD_OUT..];
    for i in HELD_OUT - 12..HELD_OUT {
        println!("{}  {:7.1}  {:8.1}  {:9.1}", months[i], actual[i], forecast[i], last_year[i]);
    }
    println!("\nMean absolute percentage error over the {HELD_OUT} held-out months");
    println!("  13-8-1 network            {:.2}%", percentage_error(&actual, &forecast));
    println!("  the same month last year  {:.2}%", percentage_error(&actual, &last_year));
    Ok(())
}

fn percentage_error(actual: &[f64], forecast: &[f64]) -> f64 {
    let errors =
        actual.iter().zip(forecast).map(|(actual, forecast)| (forecast / actual - 1.0).abs());
    100.0 * errors.sum::<f64>() / actual.len() as f64
}
