//! Modules, optimizers and training, through the public API.

#[cfg(feature = "files")]
mod checkpoints;
mod experiments;
mod fit;
mod layers;
#[cfg(feature = "files")]
mod layers_pytorch;
mod modules;
mod optimizers;
mod replay;
#[cfg(feature = "files")]
mod resume;
mod steps;
mod support;
