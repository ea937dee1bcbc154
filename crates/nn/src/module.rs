//! Anything that owns parameters.

use tapegrad_autodiff::{Float, Param, Tape, Var};

use crate::{ParamPath, Summary};

/// What a [`Module`] calls with each of its parameters.
pub type Visitor<'a, P> = dyn FnMut(&ParamPath<'_>, P) + 'a;

/// Anything that owns parameters. Derive it.
///
/// A field may be a [`Param`], another module, a plain number, or a `Vec`, array, `Option`, `Box`
/// or tuple of those. Structs and enums may be generic.
///
/// | Attribute | Effect on the field |
/// |---|---|
/// | `#[module(skip)]` | is neither trained nor saved, and may have any type |
/// | `#[module(rename = "name")]` | takes another name in paths |
/// | `#[module(flatten)]` | adds no name to paths |
///
/// ```
/// use tapegrad_autodiff::{Param, Tensor, seeded};
/// use tapegrad_nn::{Linear, Module};
///
/// #[derive(Module)]
/// struct Scaled {
///     steps: Vec<Linear>,
///     scale: Param,
///     #[module(skip)]
///     mask: Tensor,
/// }
///
/// let steps = vec![Linear::new(3, 2, &mut seeded(0))];
/// let model = Scaled { steps, scale: Param::new(Tensor::ones([2])), mask: Tensor::ones([2]) };
/// let names: Vec<_> = model.named_params().into_iter().map(|(name, _)| name).collect();
/// assert_eq!(names, ["steps.0.weight", "steps.0.bias", "scale"]);
/// ```
///
/// A tensor that is neither a `Param` nor skipped would go untrained, so it does not compile:
///
/// ```compile_fail,E0277
/// #[derive(tapegrad_nn::Module)]
/// struct Forgetful {
///     weight: tapegrad_autodiff::Tensor,
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a module, or its parameters have another number type",
    note = "derive `Module` for it, or mark a field that holds no parameters with `#[module(skip)]`",
    note = "a tensor to train or save belongs in a `Param`, and a model has one number type"
)]
pub trait Module<T: Float = f32> {
    /// Calls `visitor` with each parameter and buffer, always in the same order. `path` is this
    /// module's own.
    fn visit<'a>(&'a self, path: &ParamPath<'_>, visitor: &mut Visitor<'_, &'a Param<T>>);

    /// The same walk, to change them.
    fn visit_mut<'a>(
        &'a mut self,
        path: &ParamPath<'_>,
        visitor: &mut Visitor<'_, &'a mut Param<T>>,
    );

    /// Every parameter and buffer.
    fn params(&self) -> Vec<&Param<T>> {
        let mut all = Vec::new();
        self.visit(&ParamPath::ROOT, &mut |_, param| all.push(param));
        all
    }

    /// Every parameter and buffer, to change.
    fn params_mut(&mut self) -> Vec<&mut Param<T>> {
        let mut all = Vec::new();
        self.visit_mut(&ParamPath::ROOT, &mut |_, param| all.push(param));
        all
    }

    /// Every parameter and buffer, with its dotted path.
    fn named_params(&self) -> Vec<(String, &Param<T>)> {
        let mut all = Vec::new();
        self.visit(&ParamPath::ROOT, &mut |path, param| all.push((path.to_string(), param)));
        all
    }

    /// Every parameter and buffer, to change, with its dotted path.
    fn named_params_mut(&mut self) -> Vec<(String, &mut Param<T>)> {
        let mut all = Vec::new();
        self.visit_mut(&ParamPath::ROOT, &mut |path, param| all.push((path.to_string(), param)));
        all
    }

    /// How many numbers its parameters hold. Frozen ones count and buffers do not.
    fn param_count(&self) -> usize {
        self.params().iter().filter(|param| !param.is_buffer()).map(|p| p.value().len()).sum()
    }

    /// Keeps training from changing its parameters. Buffers, such as running means, still move.
    fn freeze(&mut self) {
        self.visit_mut(&ParamPath::ROOT, &mut |_, param| param.set_frozen(true));
    }

    /// Lets training change its parameters again.
    fn unfreeze(&mut self) {
        self.visit_mut(&ParamPath::ROOT, &mut |_, param| param.set_frozen(false));
    }

    /// `strength / 2` times the sum of the squared weights, to add to a loss. Weights are the
    /// parameters with two or more axes, which leaves biases and scales out. For the textbook's
    /// `λ / (2m)`, pass `λ / m`.
    #[track_caller]
    fn l2_penalty<'t>(&self, tape: &'t Tape<T>, strength: f64) -> Var<'t, T> {
        let mut total = None;
        self.visit(&ParamPath::ROOT, &mut |_, param| {
            if param.shape().len() >= 2 && !param.is_buffer() {
                let squares = tape.param(param).square().sum();
                total = Some(total.map_or(squares, |total| total + squares));
            }
        });
        total.unwrap_or_else(|| tape.zeros([])) * (strength / 2.0)
    }

    /// A table of its parameters, to print.
    fn summary(&self) -> Summary {
        Summary::new(self.named_params())
    }

    /// Writes its parameters and buffers as safetensors, which PyTorch reads as a `state_dict`.
    ///
    /// # Errors
    /// If the file cannot be written. An older file at `path` is then still whole.
    #[cfg(feature = "files")]
    #[track_caller]
    fn save(&self, path: impl AsRef<std::path::Path>) -> Result<(), crate::CheckpointError>
    where
        Self: Sized,
    {
        crate::Checkpoint::of(self).save(path)
    }

    /// Reads its parameters and buffers, by name, from a safetensors file.
    ///
    /// # Errors
    /// If the file is damaged or its tensors are not this model's. Nothing has then changed.
    #[cfg(feature = "files")]
    #[track_caller]
    fn load(&mut self, path: impl AsRef<std::path::Path>) -> Result<(), crate::CheckpointError>
    where
        Self: Sized,
    {
        crate::Checkpoint::open(path)?.restore(self)
    }
}
