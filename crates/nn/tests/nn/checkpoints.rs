use std::fs;
use std::path::Path;

use tapegrad_autodiff::{Param, Tensor, seeded, tensor};
use tapegrad_nn::{Activation, Adam, Checkpoint, Mlp, Module, Sgd, Trainer};

use crate::support::*;

fn blank(widths: &[usize]) -> Mlp<f64> {
    Mlp::new(widths, Activation::Tanh, &mut seeded(9))
}

/// Loads into `model`, which must fail with `cause` and change nothing.
#[track_caller]
fn assert_refused(mut model: impl Module<f64>, path: &Path, cause: &str) {
    let before = flat(&model);
    let message = model.load(path).unwrap_err().to_string();
    assert!(message.starts_with(path.to_str().unwrap()) && message.contains(cause), "{message}");
    assert_eq!(flat(&model), before);
}

fn with_header(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn pytorchs_state_dicts_load_in_every_precision() {
    for precision in ["f32", "f16", "bf16"] {
        let mut model = blank(&[2, 3, 1]);
        model.load(fixture(&format!("{precision}.safetensors"))).unwrap();
        assert_eq!(flat(&model), pytorch_weights(precision));
    }
}

/// The file holds ten steps of Adam, written by the first release. Never write it again.
#[test]
fn a_version_1_checkpoint_opens_and_goes_on_as_pytorch_would() {
    let (mut model, mut trainer) = (blank(&[2, 3, 1]), Trainer::new(Adam::new(0.05)));
    trainer.load(&mut model, fixture("version-1.safetensors")).unwrap();
    assert_eq!((flat(&model), trainer.steps()), (pytorch_weights("version_1"), 10));
    for batch in 10..20 {
        step(&mut trainer, &mut model, batch);
    }
    assert_close(&flat(&model), &pytorch_weights("adam"), "resumed");
}

#[test]
fn parameters_are_matched_by_name() {
    #[derive(Module)]
    struct Saved {
        a: Param,
        b: Param,
    }
    #[derive(Module)]
    struct Loaded {
        b: Param,
        a: Param,
    }
    let number = |value| Param::new(Tensor::scalar(value));
    let mut loaded = Loaded { b: number(0.0), a: number(0.0) };
    Checkpoint::of(&Saved { a: number(1.0), b: number(2.0) }).restore(&mut loaded).unwrap();
    assert_eq!([loaded.a.value().item(), loaded.b.value().item()], [1.0, 2.0]);
}

#[test]
fn notes_and_parts_can_be_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let (path, model) = (folder.path().join("model"), network::<f32>());
    Checkpoint::of(&model).with_note("classes", "a \"b\"\né").save(&path).unwrap();
    let file = Checkpoint::open(&path).unwrap();
    assert_eq!(file.note("classes"), Some("a \"b\"\né"));
    assert_eq!(&file.tensor("layers.0.weight").unwrap(), model.layers[0].weight.value());
    let mut head = blank(&[2, 3, 1]).layers.remove(1);
    let part = file.renamed(|name| name.strip_prefix("layers.1.").map(String::from));
    part.restore(&mut head).unwrap();
    assert_eq!(flat(&head), flat(&model.layers[1]));
}

#[test]
fn a_mismatched_file_names_the_tensor() {
    let path = fixture("f32.safetensors");
    assert_refused(
        blank(&[2, 3, 2]),
        &path,
        "`layers.1.weight` has shape [1, 3] in the file but [2, 3]",
    );
    assert_refused(
        blank(&[2, 3, 1, 1]),
        &path,
        "the file has no `layers.2.bias`, `layers.2.weight`",
    );
    assert_refused(blank(&[2, 3]), &path, "the model has no `layers.1.bias`");
    let error = Checkpoint::of(&[Param::<f64>::new(tensor![1e300])])
        .restore(&mut [Param::<f32>::new(tensor![0.0])]);
    assert!(error.unwrap_err().to_string().contains("`0` holds 1e300, which is too large for f32"));
}

#[test]
fn a_damaged_or_foreign_file_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (path, whole) = (folder.path().join("bad"), fs::read(fixture("f32.safetensors")).unwrap());
    let refused = |bytes: &[u8], cause| {
        fs::write(&path, bytes).unwrap();
        let memory = allocation_counter::measure(|| assert_refused(network(), &path, cause));
        assert!(memory.bytes_max < 100_000, "{cause}: {memory:?}");
    };
    (0..whole.len()).for_each(|len| refused(&whole[..len], ""));
    refused(&whole[..whole.len() - 1], "cut short in the tensor `layers.1.weight`");
    refused(&whole[..40], "cut short in its header");
    refused(&[&whole[..], b"xy"].concat(), "2 bytes follow the last tensor");
    refused(b"PK\x03\x04\x14\0\x08\x08 a zip, as torch.save writes", "not a safetensors file");
    refused(&[&90_000_000_u64.to_le_bytes()[..], b"{}"].concat(), "cut short in its header");
    refused(&with_header("[1, 2]", b""), "header is not valid");
    refused(&with_header(r#"{"__metadata__":{"tapegrad.version":"2"}}"#, b""), "version is 2");
    let huge = r#"{"w":{"dtype":"F32","shape":[1000000000],"data_offsets":[0,4000000000]}}"#;
    refused(&with_header(huge, b"1234"), "cut short in the tensor `w`");

    let bytes = r#"{"0":{"dtype":"I8","shape":[1],"data_offsets":[0,1]}}"#;
    fs::write(&path, with_header(bytes, b"1")).unwrap();
    assert_refused([Param::new(tensor![0.0])], &path, "`0` holds I8 values");
    assert!(Checkpoint::open(folder.path().join("absent")).unwrap_err().is_not_found());
}

#[test]
fn a_shape_that_no_tensor_can_have_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("odd");
    for shape in [vec![0; 17], vec![0, u64::MAX, 2]] {
        let header = format!(r#"{{"w":{{"dtype":"F32","shape":{shape:?},"data_offsets":[0,0]}}}}"#);
        fs::write(&path, with_header(&header, b"")).unwrap();
        let error = Checkpoint::open(&path).unwrap().tensor::<f32>("w").unwrap_err();
        assert!(error.to_string().contains("`w` has the unsupported shape"), "{error}");
    }
}

#[test]
fn another_optimizers_state_is_refused_and_changes_nothing() {
    let saved = fixture("version-1.safetensors");
    let grouped = Trainer::new(Adam::new(0.1)).group(|name| name.ends_with("bias"), Sgd::new(0.1));
    for (mut trainer, path, cause) in [
        (Trainer::new(Sgd::new(0.1)), &saved, "optimizer is Adam, but this trainer's is SGD"),
        (grouped, &saved, "no use for `trainer/layers.0.bias/"),
        (Trainer::new(Adam::new(0.1)), &fixture("f32.safetensors"), "weights but no trainer"),
    ] {
        let mut model = blank(&[2, 3, 1]);
        let message = trainer.load(&mut model, path).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
        assert_eq!((flat(&model), trainer.steps()), (flat(&blank(&[2, 3, 1])), 0));
    }
}

#[test]
fn a_failed_save_leaves_the_old_file_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    network::<f64>().save(&path).unwrap();
    let old = fs::read(&path).unwrap();
    // A note over the format's limit fails once the new file has been begun.
    let oversized =
        Checkpoint::of(&blank(&[2, 3, 1])).with_note("long", "\u{1}".repeat(17_000_000));
    assert!(oversized.save(&path).unwrap_err().to_string().starts_with(path.to_str().unwrap()));
    assert_eq!(fs::read(&path).unwrap(), old);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
