//! Trains LeNet on the bundled digits, or on a folder of IDX files such as MNIST or Fashion-MNIST:
//! `cargo run --release --features files --example lenet -- [FOLDER]`.

use std::error::Error;
use std::path::Path;
use std::time::Instant;

use tapegrad::data::DataError;
use tapegrad::data::arrays::read_idx_dataset;
use tapegrad::prelude::*;

const EPOCHS: usize = 10;
const BATCH: usize = 64;

fn main() -> Result<(), Box<dyn Error>> {
    let (train, test) = match std::env::args_os().nth(1) {
        Some(folder) => (read(folder.as_ref(), "train")?, read(folder.as_ref(), "t10k")?),
        None => {
            let digits = datasets::digits().map_inputs(|x| x.reshape([x.shape()[0], 1, 20, 20]));
            digits.stratified_split(0.2, 0)
        }
    };
    let (rng, image) = (&mut seeded(0), train.inputs().narrow(0, 0, 1));
    let features = (
        (Conv2d::new(1, 6, 5, rng).padding(2), Activation::Relu, MaxPool2d::new(2)),
        (Conv2d::new(6, 16, 5, rng), Activation::Relu, MaxPool2d::new(2)),
        Flatten,
    );
    let widths = [features.predict(&image).len(), 120, 84, train.classes()];
    let mut model = (features, Mlp::new(widths, Activation::Relu, rng));

    let (start, updates) = (Instant::now(), EPOCHS * train.len().div_ceil(BATCH));
    Trainer::new(Adam::new(3e-3))
        .schedule(Schedule::cosine(updates as u64, 0.0))
        .fit(&mut model, &train)
        .epochs(EPOCHS)
        .batch_size(BATCH)
        .on_epoch(|status| println!("epoch {:2}  loss {:.4}", status.epoch, status.loss))
        .run(|model, images, labels| model.forward(images).cross_entropy(labels))?;

    let right = accuracy(test.labels(), &model.predict(test.inputs()).argmax_rows());
    println!("{:.2}% of {} test images, in {:.1?}", 100.0 * right, test.len(), start.elapsed());
    Ok(())
}

/// One part of the data, gzipped or not, with a channel axis and pixels from 0 to 1.
fn read(folder: &Path, part: &str) -> Result<Dataset, DataError> {
    let [images, labels] = ["images-idx3", "labels-idx1"].map(|kind| {
        let plain = folder.join(format!("{part}-{kind}-ubyte"));
        if plain.exists() { plain } else { plain.with_extension("gz") }
    });
    Ok(read_idx_dataset::<f32>(images, labels)?.map_inputs(|x| {
        x.map(|pixel| pixel / 255.0).reshape([&[x.shape()[0], 1], &x.shape()[1..]].concat())
    }))
}
