//! Lists the values that `TAPEGRAD_SIMD` can take on this processor.

fn main() {
    for level in tapegrad_kernels::Level::available() {
        println!("{}", level.name());
    }
}
