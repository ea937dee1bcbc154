use std::io::{Cursor, Write};

use tapegrad_autodiff::Tensor;
use tapegrad_data::arrays::*;
use tapegrad_data::datasets;

use crate::assert_refused;

pub const FROM_NUMPY: &[u8] = include_bytes!("numpy_arrays.npz");
pub const IDX: &[u8] = b"\0\0\x0b\x02\0\0\0\x01\0\0\0\x02\x01\x00\xff\xfe";

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn npy(descr: &str, shape: &str, values: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes(), values].concat()
}

#[test]
fn numpys_types_and_orders_are_read() {
    let arrays = read_npz_from::<f64>(Cursor::new(FROM_NUMPY)).unwrap();
    assert_eq!(arrays.len(), 16);
    for (name, tensor) in &arrays {
        let (shape, values): (&[usize], Vec<f64>) = match name.as_str() {
            "bool" => (&[2], vec![1.0, 0.0]),
            "half" => (&[4], vec![1.0 / 16777216.0, 0.333251953125, 65504.0, f64::NEG_INFINITY]),
            "scalar" => (&[], vec![2.5]),
            "empty" => (&[0, 3], vec![]),
            _ if name.starts_with("negative") => (&[2, 3, 4], (0..24).map(|i| -i as f64).collect()),
            _ => (&[2, 3, 4], (0..24).map(f64::from).collect()),
        };
        assert_eq!((tensor.shape(), tensor.to_vec()), (shape, values), "{name}");
    }
}

#[test]
fn written_arrays_read_back_and_a_failed_write_keeps_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let (single, several) = (folder.path().join("a.npy"), folder.path().join("b.npz"));
    let view = Tensor::from_fn([2, 3], |i| i as f32 / 7.0).permute([1, 0]);
    write_npy(&single, &view).unwrap();
    let read = read_npy::<f32>(&single).unwrap();
    assert_eq!((read.shape(), read.to_vec()), (view.shape(), view.to_vec()));

    let third = Tensor::full([0; 0], 1.0_f64 / 3.0);
    write_npz(&several, [("third", &third)]).unwrap();
    assert_refused(write_npz(&several, [("twice", &third), ("twice", &third)]), &["b.npz"]);
    assert_eq!(read_npz::<f64>(&several).unwrap()["third"].to_vec(), [1.0 / 3.0]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

#[test]
fn idx_is_read_plain_and_gzipped() {
    for bytes in [IDX.to_vec(), gzip(IDX)] {
        let tensor = read_idx_from::<f32>(&bytes[..]).unwrap();
        assert_eq!((tensor.shape(), tensor.to_vec()), (&[1, 2][..], vec![256.0, -2.0]));
    }
    let (images, labels) =
        ("datasets/digits-images-idx3-ubyte", "datasets/digits-labels-idx1-ubyte");
    let digits = read_idx_dataset::<f32>(images, labels).unwrap();
    assert_eq!(digits.inputs().shape(), [5000, 20, 20]);
    assert_eq!(digits.labels(), datasets::digits::<f32>().labels());
    assert_refused(read_idx_dataset::<f32>(labels, images), &["idx3", "labels need shape"]);
}

#[test]
fn bad_arrays_are_refused_with_the_cause() {
    let read = |descr, shape, values: &[u8]| read_npy_from::<f32>(&npy(descr, shape, values)[..]);
    assert_refused(read("'<f8'", "(4000000000,)", &[0; 16]), &["promises", "ends after 2"]);
    assert_refused(read("'<f8'", "(0, 99999999999, 99999999999)", &[]), &["limit"]);
    assert_refused(read("'|u1'", "(1,)", &[0; 2]), &["holds more"]);
    assert_refused(read("'|O'", "(1,)", &[]), &["\"|O\"", "only floats"]);
    assert_refused(read("'<c8'", "(1,)", &[0; 8]), &["c8", "only floats"]);
    assert_refused(read("'<f8'", "(1,)", &1e300_f64.to_le_bytes()), &["too large for f32"]);
    assert_refused(read_idx_from::<f32>(&b"a,b\n1,2"[..]), &["not an IDX file"]);
    assert_refused(read_npy::<f32>("absent.npy"), &["absent.npy"]);
    assert_refused(to_labels(&Tensor::from_vec(vec![1.0_f32, -1.0], [2])), &["-1 at index 1"]);
}
