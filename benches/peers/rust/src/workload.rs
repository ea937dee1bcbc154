//! An MLP workload, with the weights and batches that the driver saved for it.

use candle_core::{Device, Tensor};

use crate::Result;

#[derive(Clone, Copy)]
pub enum Activation {
    Relu,
    Tanh,
    Sigmoid,
}

#[derive(Clone, Copy)]
pub enum Loss {
    CrossEntropy,
    BinaryCrossEntropy,
    MeanSquaredError,
}

#[derive(Clone, Copy)]
pub enum Optimizer {
    Sgd,
    Adam,
}

pub struct Workload {
    pub activation: Activation,
    pub loss: Loss,
    pub optimizer: Optimizer,
    /// Each layer's weight, `[out, in]`, and bias.
    pub layers: Vec<(Tensor, Tensor)>,
    /// Each batch's inputs and targets, all in f32.
    pub batches: Vec<(Tensor, Tensor)>,
}

impl Workload {
    pub fn load(name: &str, path: &str) -> Result<Self> {
        let unknown = || format!("{name:?} is not an MLP workload").into();
        let [widths, activation, loss, optimizer, _] = name.split(':').collect::<Vec<_>>()[..]
        else {
            return Err(unknown());
        };
        let tensors = candle_core::safetensors::load(path, &Device::Cpu)?;
        let tensor = |key: &str| tensors.get(key).cloned().ok_or(format!("{path} has no {key}"));
        let (inputs, targets) = (tensor("inputs")?, tensor("targets")?);
        let layer =
            |i| Ok((tensor(&format!("layers.{i}.weight"))?, tensor(&format!("layers.{i}.bias"))?));
        // Copied, so that no batch is a view into a larger buffer.
        let batch =
            |i| Ok((inputs.get(i)?.force_contiguous()?, targets.get(i)?.force_contiguous()?));
        Ok(Self {
            activation: match activation {
                "relu" => Activation::Relu,
                "tanh" => Activation::Tanh,
                "sigmoid" => Activation::Sigmoid,
                _ => return Err(unknown()),
            },
            loss: match loss {
                "ce" => Loss::CrossEntropy,
                "bce" => Loss::BinaryCrossEntropy,
                "mse" => Loss::MeanSquaredError,
                _ => return Err(unknown()),
            },
            optimizer: match optimizer {
                "sgd" => Optimizer::Sgd,
                "adam" => Optimizer::Adam,
                _ => return Err(unknown()),
            },
            layers: (0..widths.matches('-').count()).map(layer).collect::<Result<_>>()?,
            batches: (0..inputs.dim(0)?).map(batch).collect::<Result<_>>()?,
        })
    }
}
