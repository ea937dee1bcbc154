//! Three real data sets that are compiled in, so that nothing needs a download.
//!
#![doc = include_str!("../datasets/README.md")]

use tapegrad_autodiff::{Float, Tensor};

use crate::Dataset;

/// The names of the classes of [`breast_cancer`].
pub const BREAST_CANCER_CLASSES: [&str; 2] = ["benign", "malignant"];

/// 5,000 handwritten digits, sorted by class. The inputs have shape `[5000, 400]`: 20×20 pixels
/// from 0 to 1, row by row.
pub fn digits<T: Float>() -> Dataset<T> {
    // An IDX header has four bytes, and four more for each axis.
    let pixels = &include_bytes!("../datasets/digits-images-idx3-ubyte")[16..];
    let labels = &include_bytes!("../datasets/digits-labels-idx1-ubyte")[8..];
    let pixels = pixels.iter().map(|&pixel| T::of(f64::from(pixel) / 255.0)).collect();
    let labels = labels.iter().map(|&label| usize::from(label)).collect();
    Dataset::new(Tensor::from_vec(pixels, [5000, 400]), labels)
}

/// 569 tumours with 30 unscaled measurements each. Class 0 is benign and class 1 malignant.
pub fn breast_cancer<T: Float>() -> Dataset<T> {
    let (mut measurements, mut labels) = (Vec::new(), Vec::new());
    for (numbers, diagnosis) in rows(include_str!("../datasets/breast-cancer.csv")) {
        measurements.extend(numbers.split(',').map(number::<T>));
        labels.push(usize::from(diagnosis == BREAST_CANCER_CLASSES[1]));
    }
    Dataset::new(Tensor::from_vec(measurements, [labels.len(), 30]), labels)
}

/// A series with one value for each month.
#[derive(Clone, Debug)]
pub struct MonthlySeries<T: Float = f32> {
    /// The months in order, written as `1995-01`.
    pub months: Vec<&'static str>,
    /// The values, with shape `[months]`.
    pub values: Tensor<T>,
}

/// The turnover index of electrical equipment in the euro area, over 257 months.
pub fn electrical_equipment<T: Float>() -> MonthlySeries<T> {
    let (months, values): (Vec<_>, Vec<_>) =
        rows(include_str!("../datasets/electrical-equipment.csv"))
            .map(|(month, turnover)| (month, number::<T>(turnover)))
            .unzip();
    MonthlySeries { values: Tensor::from_vec(values, [months.len()]), months }
}

/// The lines below the header, each cut before its last cell.
fn rows(csv: &str) -> impl Iterator<Item = (&str, &str)> {
    csv.lines().skip(1).map(|line| line.rsplit_once(',').expect("bundled rows have two cells"))
}

fn number<T: Float>(cell: &str) -> T {
    T::of(cell.parse().expect("bundled cells are numbers"))
}
