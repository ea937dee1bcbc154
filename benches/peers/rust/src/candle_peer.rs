//! An MLP in candle.

use std::hint::black_box;

use candle_core::{DType, Module, Tensor, Var};
use candle_nn::{AdamW, Linear, ParamsAdamW, SGD, loss};

use crate::workload::{Activation, Loss, Optimizer, Workload};
use crate::{Result, Step};

fn forward(layers: &[Linear], activation: Activation, x: &Tensor) -> candle_core::Result<Tensor> {
    layers[1..].iter().try_fold(layers[0].forward(x)?, |x, layer| {
        layer.forward(&match activation {
            Activation::Relu => x.relu()?,
            Activation::Tanh => x.tanh()?,
            Activation::Sigmoid => candle_nn::ops::sigmoid(&x)?,
        })
    })
}

pub fn training(workload: Workload, rate: f64) -> Result<Step> {
    match workload.optimizer {
        Optimizer::Sgd => training_with::<SGD>(workload, rate),
        Optimizer::Adam => {
            let config = ParamsAdamW { lr: rate, weight_decay: 0.0, ..Default::default() };
            training_with::<AdamW>(workload, config)
        }
    }
}

fn training_with<O: candle_nn::Optimizer + 'static>(
    mut workload: Workload,
    config: O::Config,
) -> Result<Step> {
    let (mut layers, mut variables) = (Vec::new(), Vec::new());
    for (weight, bias) in &workload.layers {
        let (weight, bias) = (Var::from_tensor(weight)?, Var::from_tensor(bias)?);
        layers.push(Linear::new(weight.as_tensor().clone(), Some(bias.as_tensor().clone())));
        variables.extend([weight, bias]);
    }
    let mut optimizer = O::new(variables, config)?;
    let criterion = match workload.loss {
        Loss::CrossEntropy => {
            for (_, targets) in &mut workload.batches {
                *targets = targets.to_dtype(DType::U32)?;
            }
            loss::cross_entropy
        }
        Loss::BinaryCrossEntropy => loss::binary_cross_entropy_with_logit,
        Loss::MeanSquaredError => loss::mse,
    };
    let mut batches = workload.batches.into_iter().cycle();
    Ok(Box::new(move |read| {
        let (x, y) = batches.next().ok_or("no batches")?;
        let loss = criterion(&forward(&layers, workload.activation, &x)?, &y)?;
        optimizer.backward_step(&loss)?;
        Ok(read.then(|| loss.to_scalar()).transpose()?)
    }))
}

pub fn prediction(workload: Workload) -> Result<Step> {
    let layers: Vec<_> =
        workload.layers.into_iter().map(|(weight, bias)| Linear::new(weight, Some(bias))).collect();
    let mut batches = workload.batches.into_iter().cycle();
    Ok(Box::new(move |_| {
        let (x, _) = batches.next().ok_or("no batches")?;
        black_box(forward(&layers, workload.activation, &x)?);
        Ok(None)
    }))
}
