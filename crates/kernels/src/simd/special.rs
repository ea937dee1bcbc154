//! Trigonometry, powers and the error function, lane by lane.

use super::Vector;

macro_rules! lane_by_lane {
    ($($function:ident)*) => {$(
        #[inline(always)]
        pub(super) fn $function<V: Vector>(x: V) -> V {
            x.zip_lanes(x, |x, _| libm::$function(x))
        }
    )*};
}

lane_by_lane!(sin cos tan asin acos atan erf);

#[inline(always)]
pub(super) fn pow<V: Vector>(base: V, exponent: V) -> V {
    base.zip_lanes(exponent, libm::pow)
}

#[inline(always)]
pub(super) fn atan2<V: Vector>(y: V, x: V) -> V {
    y.zip_lanes(x, libm::atan2)
}
