//! Fits a negative binomial regression by maximum likelihood, and takes standard errors from the
//! Hessian. There is no network: the model is one vector of parameters.

use tapegrad::History;
use tapegrad::prelude::*;

const ROWS: usize = 20_000;
const COLUMNS: usize = 16;

/// Counts, and what may explain them.
pub struct Survey {
    /// Of shape `[rows, columns]`. The first column is ones.
    pub predictors: Tensor<f64>,
    /// Of shape `[rows]`.
    pub counts: Tensor<f64>,
}

/// The coefficients behind the simulated counts, then the logarithm of their dispersion.
fn truth() -> Vec<f64> {
    let slopes = (1..COLUMNS).map(|column| 0.3 * (column as f64).cos());
    [1.5].into_iter().chain(slopes).chain([3f64.ln()]).collect()
}

impl Survey {
    /// Draws each count as the sum of three geometric ones, which makes its dispersion 3.
    pub fn simulate(rng: &mut Rng) -> Self {
        let tape = Tape::new();
        let varying = tape.input(&Tensor::randn([ROWS, COLUMNS - 1], rng));
        let predictors = Var::concat(&[tape.ones([ROWS, 1]), varying], 1);
        let mean = predictors.matmul(&Tensor::from(&truth()[..COLUMNS])).exp();
        let draws = tape.input(&Tensor::uniform([3, ROWS], 0.0, 1.0, rng));
        let counts = (draws.ln() / (mean / (mean + 3.0)).ln()).floor().sum_over(0);
        Self { predictors: predictors.value(), counts: counts.value() }
    }

    /// The mean negative log-likelihood. `theta` is laid out as the truth is.
    pub fn loss<'t>(&self, theta: Var<'t, f64>) -> Var<'t, f64> {
        let (x, y) = (theta.tape().input(&self.predictors), theta.tape().input(&self.counts));
        let (log_mean, log_r) = (x.matmul(theta.slice(0, ..-1)), theta.at(0, -1));
        let (r, log_odds) = (log_r.exp(), log_mean - log_r);
        let log_ways = (y + r).ln_gamma() - r.ln_gamma() - (y + 1.0).ln_gamma();
        -(log_ways + y * log_odds - (y + r) * log_odds.softplus()).mean()
    }

    /// The most likely parameters, and the losses on the way to them.
    pub fn fit(&self) -> Result<(Param<f64>, History), TrainError> {
        let mut theta = Param::new(Tensor::zeros([COLUMNS + 1]));
        let history = Lbfgs::new(100)
            .until_gradient(1e-6)
            .minimize(&mut theta, |theta, tape| self.loss(tape.param(theta)))?;
        Ok((theta, history))
    }

    /// The square roots of the diagonal of the inverse of the observed information.
    pub fn standard_errors(&self, theta: &Param<f64>) -> Tensor<f64> {
        Runner::new().eval(|tape| {
            let information = self.loss(tape.param(theta)).hessian(theta) * ROWS as f64;
            information.inverse().diagonal(0, 1).sqrt()
        })
    }
}

fn main() -> Result<(), TrainError> {
    let survey = Survey::simulate(&mut seeded(0));
    let (theta, history) = survey.fit()?;
    let errors = survey.standard_errors(&theta);
    println!("{:?} after {} iterations", history.stop, history.losses.len());
    println!("  truth  estimate  standard error");
    for (i, truth) in truth().into_iter().enumerate() {
        println!("{truth:7.4}  {:8.4}  {:.4}", theta.value()[[i]], errors[[i]]);
    }
    Ok(())
}
