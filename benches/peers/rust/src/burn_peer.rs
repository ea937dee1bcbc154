//! An MLP in burn, on its flex back end.

use std::hint::black_box;

use burn::module::Param;
use burn::nn::Linear;
use burn::nn::loss::{CrossEntropyLossConfig, MseLoss, Reduction};
use burn::optim::{AdamConfig, GradientsParams, SgdConfig};
use burn::prelude::*;
use burn::tensor::activation::{log_sigmoid, relu, sigmoid, tanh};

use crate::workload::{Activation, Loss, Optimizer, Workload};
use crate::{Result, Step};

#[derive(Module, Debug)]
struct Mlp {
    layers: Vec<Linear>,
}

impl Mlp {
    fn new(workload: &Workload, device: &Device) -> Result<Self> {
        let mut layers = Vec::new();
        for (weight, bias) in &workload.layers {
            layers.push(Linear {
                weight: Param::from_tensor(tensor(&weight.t()?, device)?),
                bias: Some(Param::from_tensor(tensor(bias, device)?)),
            });
        }
        Ok(Self { layers })
    }

    fn forward(&self, activation: Activation, x: Tensor<2>) -> Tensor<2> {
        self.layers[1..].iter().fold(self.layers[0].forward(x), |x, layer| {
            layer.forward(match activation {
                Activation::Relu => relu(x),
                Activation::Tanh => tanh(x),
                Activation::Sigmoid => sigmoid(x),
            })
        })
    }
}

fn tensor<const D: usize>(saved: &candle_core::Tensor, device: &Device) -> Result<Tensor<D>> {
    let values = saved.flatten_all()?.to_vec1::<f32>()?;
    Ok(Tensor::from_data(TensorData::new(values, saved.dims().to_vec()), device))
}

/// The loss of a batch's logits against its targets.
type Criterion = Box<dyn Fn(Tensor<2>) -> Tensor<1>>;

fn criterion(loss: Loss, targets: &candle_core::Tensor, device: &Device) -> Result<Criterion> {
    Ok(match loss {
        Loss::CrossEntropy => {
            let classes = tensor::<1>(targets, device)?.int();
            let loss = CrossEntropyLossConfig::new().init(device);
            Box::new(move |logits| loss.forward(logits, classes.clone()))
        }
        // The formula of burn's own loss, without its conversion of the targets on every step.
        Loss::BinaryCrossEntropy => {
            let negatives = tensor::<2>(targets, device)?.neg() + 1.0;
            Box::new(move |z| (negatives.clone() * z.clone() - log_sigmoid(z)).mean())
        }
        Loss::MeanSquaredError => {
            let targets = tensor::<2>(targets, device)?;
            Box::new(move |z| MseLoss.forward(z, targets.clone(), Reduction::Mean))
        }
    })
}

pub fn training(workload: Workload, rate: f64) -> Result<Step> {
    let device = Device::flex().autodiff();
    let mut optimizer = match workload.optimizer {
        Optimizer::Sgd => SgdConfig::new().init(),
        Optimizer::Adam => AdamConfig::new().with_epsilon(1e-8).init(),
    };
    let mut batches = Vec::new();
    for (x, y) in &workload.batches {
        batches.push((tensor::<2>(x, &device)?, criterion(workload.loss, y, &device)?));
    }
    // The optimizer takes the model by value, and can update in place only what is not shared.
    let mut slot = Some(Mlp::new(&workload, &device)?);
    let mut order = (0..batches.len()).cycle();
    Ok(Box::new(move |read| {
        let (x, criterion) = &batches[order.next().ok_or("no batches")?];
        let model = slot.take().ok_or("the last step failed")?;
        let loss = criterion(model.forward(workload.activation, x.clone()));
        let gradients = GradientsParams::from_grads(loss.backward(), &model);
        slot = Some(optimizer.step(rate, model, gradients));
        Ok(read.then(|| loss.into_scalar()))
    }))
}

pub fn prediction(workload: Workload) -> Result<Step> {
    let device = Device::flex();
    let model = Mlp::new(&workload, &device.clone().autodiff())?.valid();
    let inputs: Vec<Tensor<2>> =
        workload.batches.iter().map(|(x, _)| tensor(x, &device)).collect::<Result<_>>()?;
    let mut inputs = inputs.into_iter().cycle();
    Ok(Box::new(move |_| {
        black_box(model.forward(workload.activation, inputs.next().ok_or("no batches")?));
        Ok(None)
    }))
}
