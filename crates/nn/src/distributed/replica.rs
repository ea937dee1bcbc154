//! Keeps one rank's copy of a model equal to the others'.

use std::any::Any;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use tapegrad_autodiff::internal::{self, Shard, summaries_mut};
use tapegrad_autodiff::{Float, Param, ParamId, Results, Runner, Tape, Var};
use tapegrad_kernels::Level;

use super::link::{self, Link, Ranks};
use crate::train::gradients;
use crate::{Module, TrainError};

#[derive(Default)]
pub(crate) struct Replica<T> {
    /// The parameters that have taken rank 0's values.
    adopted: HashSet<ParamId>,
    /// Whether the next step is the first since then.
    is_new: bool,
    /// Every gradient, end to end.
    gradients: Vec<T>,
}

impl<T: Float> Replica<T> {
    /// On first sight of a model, compares it and the `settings` of training with the other ranks',
    /// and gives it rank 0's values.
    pub fn adopt<M: Module<T> + ?Sized>(
        &mut self,
        model: &mut M,
        settings: fmt::Arguments<'_>,
    ) -> Result<(), TrainError> {
        if model.params().iter().all(|param| self.adopted.contains(&param.id())) {
            return Ok(());
        }
        // Other instructions would round the updates differently, and the copies would drift apart.
        let (processor, level) = (std::env::consts::ARCH, Level::current().name());
        let mut intent =
            format!("computes in {} on {processor} with TAPEGRAD_SIMD={level}\n", T::NAME);
        for (name, param) in model.named_params() {
            intent += &format!("has `{name}` as {param:?}\n");
        }
        intent += &format!("has no more parameters\n{settings}");
        link::with(|link| {
            link.agree(&intent)?;
            for param in model.params_mut().into_iter().filter(|it| self.adopted.insert(it.id())) {
                let mut values = widened(param.values_mut());
                link.broadcast(0, &mut values);
                narrow(&mut values.into_iter(), param.values_mut());
            }
            self.is_new = true;
            Ok(())
        })
    }

    /// As [`gradients::compute`], for the whole batch: the results and the error are the same on all
    /// ranks. `place` says how far training has come, which they must agree on.
    #[track_caller]
    pub fn compute<'r, M: Module<T> + ?Sized>(
        &mut self,
        runner: &'r mut Runner<T>,
        model: &M,
        seed: u64,
        allow_unused: bool,
        place: &str,
        loss: impl for<'t> FnOnce(&M, &'t Tape<T>) -> Var<'t, T>,
    ) -> Result<&'r mut Results<T>, TrainError> {
        // A model that branches may record other functions on other rows.
        let compares_functions = std::mem::take(&mut self.is_new) && !allow_unused;
        let (mut shard, mut functions) = (None, None);
        internal::keep_factors(runner, false);
        let own = gradients::compute(runner, model, seed, true, |model, tape| {
            internal::share_with(tape, Arc::new(Ranks));
            let loss = loss(model, tape);
            shard = internal::own_shard(tape);
            functions = compares_functions.then(|| internal::functions_on(tape));
            loss
        });
        let own_error = own.err();
        let shard = shard.expect("a distributed step must take its rows from `tape.shard`");
        let (results, params) = (internal::results_mut(runner), model.params());

        let assigned = params.iter().map(|param| results.assigned(param.id()).is_some());
        let trainable = params.iter().map(|param| param.is_trainable());
        let intent = format!(
            "{place}\nhas a batch of {} rows\napplies the functions {:?}\nassigns the buffers at \
             {:?}\nleaves out the parameters at {:?}\nhas {} numbers in its loss, outputs and buffers",
            shard.total,
            functions.unwrap_or_default(),
            positions(assigned),
            positions(trainable.map(|trainable| !trainable)),
            summaries_mut(results).map(|values| values.len()).sum::<usize>(),
        );
        link::with(|link| {
            link.agree(&intent)?;
            let own_error = own_error.filter(|_| shard.len > 0);
            let reached = share_summaries(link, results, &params, shard, own_error)?;
            self.share_gradients(link, results, &reached, shard)
        })?;
        if !allow_unused {
            gradients::check_reached(model, results)?;
        }
        Ok(results)
    }

    /// Replaces each gradient by the mean over ranks, weighted by rows.
    fn share_gradients(
        &mut self,
        link: &mut Link,
        results: &mut Results<T>,
        params: &[&Param<T>],
        shard: Shard,
    ) -> Result<(), TrainError> {
        let (all, weight) = (&mut self.gradients, T::of(shard.len as f64 / shard.total as f64));
        all.clear();
        for param in params {
            match results.gradient(param.id()).filter(|_| shard.len > 0) {
                Some(gradient) => all.extend(gradient.values().iter().map(|&it| it * weight)),
                None => all.resize(all.len() + param.value().len(), T::zero()),
            }
        }
        match (all as &mut dyn Any).downcast_mut::<Vec<f32>>() {
            Some(singles) => link.sum(singles),
            None => link.sum((all as &mut dyn Any).downcast_mut::<Vec<f64>>().expect("f32 or f64")),
        }
        if !T::backend().all_finite(all, T::one()) {
            return Err(TrainError::NotFinite { fault: None });
        }
        let mut rest = &all[..];
        for param in params {
            let (own, later) = rest.split_at(param.value().len());
            internal::gradient_or_zeros(results, param).copy_from_slice(own);
            rest = later;
        }
        Ok(())
    }
}

/// Averages the loss, the scalar outputs and the buffers, and returns the parameters that any rank's
/// loss reaches. If one rank has failed, all do.
fn share_summaries<'p, T: Float>(
    link: &mut Link,
    results: &mut Results<T>,
    params: &[&'p Param<T>],
    shard: Shard,
    own_error: Option<TrainError>,
) -> Result<Vec<&'p Param<T>>, TrainError> {
    let reached = params.iter().map(|param| results.has_gradient(param.id()));
    let mut counts: Vec<u32> = reached.chain([own_error.is_some()]).map(u32::from).collect();
    link.sum(&mut counts);
    let mut values: Vec<f64> = summaries_mut(results).flat_map(|it| widened(it)).collect();
    link.average(&mut values, shard);
    if counts[params.len()] > 0 || !values[0].is_finite() {
        return Err(own_error.unwrap_or(TrainError::NotFinite { fault: None }));
    }
    let mut values = values.into_iter();
    summaries_mut(results).for_each(|summary| narrow(&mut values, summary));
    Ok(params.iter().zip(counts).filter(|(_, count)| *count > 0).map(|(param, _)| *param).collect())
}

fn positions(flags: impl Iterator<Item = bool>) -> Vec<usize> {
    flags.enumerate().filter_map(|(position, set)| set.then_some(position)).collect()
}

fn widened<T: Float>(values: &[T]) -> Vec<f64> {
    values.iter().map(|value| value.as_f64()).collect()
}

fn narrow<T: Float>(from: &mut impl Iterator<Item = f64>, to: &mut [T]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = T::of(from));
}
