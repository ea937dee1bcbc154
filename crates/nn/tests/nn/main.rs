//! Modules, optimizers and training, through the public API.

mod modules;
