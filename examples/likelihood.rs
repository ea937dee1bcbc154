//! Fits a negative binomial regression by maximum likelihood, and takes standard errors from the
//! Hessian. There is no network: the model is a struct of two parameters.

use tapegrad::prelude::*;

const ROWS: usize = 20_000;
const COLUMNS: usize = 16;

/// How the counts depend on the predictors.
#[derive(Clone, Module)]
pub struct Regression {
    coefficients: Param<f64>,
    log_dispersion: Param<f64>,
}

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

    /// The mean negative log-likelihood.
    pub fn loss<'t>(&self, model: &Regression, tape: &'t Tape<f64>) -> Var<'t, f64> {
        let (x, y) = (tape.input(&self.predictors), tape.input(&self.counts));
        let r = tape.param(&model.log_dispersion).exp();
        let log_odds = x.matmul(&model.coefficients) - &model.log_dispersion;
        let log_ways = (y + r).ln_gamma() - r.ln_gamma() - (y + 1.0).ln_gamma();
        -(log_ways + y * log_odds - (y + r) * log_odds.softplus()).mean()
    }

    /// Moves `model` to its most likely parameters.
    pub fn fit(&self, model: &mut Regression) -> Result<History, TrainError> {
        Lbfgs::new(100).until_gradient(1e-6).minimize(model, |model, tape| self.loss(model, tape))
    }

    /// The square roots of the diagonal of the inverse of the observed information.
    pub fn standard_errors(&self, model: &Regression) -> Tensor<f64> {
        Runner::new().eval(|tape| {
            let information = self.loss(model, tape).joint_hessian(&model.params()) * ROWS as f64;
            information.inverse().diagonal(0, 1).sqrt()
        })
    }
}

impl Default for Regression {
    fn default() -> Self {
        let zeros = |shape: &[usize]| Param::new(Tensor::zeros(shape));
        Self { coefficients: zeros(&[COLUMNS]), log_dispersion: zeros(&[]) }
    }
}

fn main() -> Result<(), TrainError> {
    let (survey, mut model) = (Survey::simulate(&mut seeded(0)), Regression::default());
    let history = survey.fit(&mut model)?;
    let estimates = model.params().into_iter().flat_map(|param| param.value().to_vec());
    let errors = survey.standard_errors(&model).into_vec();
    println!("{:?} after {} iterations", history.stop, history.losses.len());
    println!("  truth  estimate  standard error");
    for ((truth, estimate), error) in truth().into_iter().zip(estimates).zip(errors) {
        println!("{truth:7.4}  {estimate:8.4}  {error:.4}");
    }
    Ok(())
}
