//! All tests of the data crate, in one binary. The readers' tests need `--all-features`.

#[cfg(feature = "files")]
mod arrays;
#[cfg(feature = "files")]
mod damage;
mod datasets;
#[cfg(feature = "files")]
mod encoding;
#[cfg(all(feature = "files", target_os = "linux"))]
mod files;
mod metrics;
#[cfg(feature = "files")]
mod tables;

/// Asserts that `result` is an error whose message contains each of `parts`.
#[cfg(feature = "files")]
#[track_caller]
fn assert_refused<V>(result: Result<V, tapegrad_data::DataError>, parts: &[&str]) {
    let Err(error) = result else { panic!("expected an error with {parts:?}") };
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarrays_convert_in_logical_order() {
    let array = ndarray::array![[1.0_f32, 2.0, 3.0], [4.0, 5.0, 6.0]];
    let tensor = tapegrad_data::from_ndarray(&array.t());
    assert_eq!(tensor.to_vec(), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    assert_eq!(tapegrad_data::to_ndarray(&tensor), array.t().into_dyn());
}
