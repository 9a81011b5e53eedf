//! Choosing the instruction set at run time.

/// What a kernel knows of the instructions that it is being compiled for.
#[derive(Clone, Copy)]
pub(crate) struct Isa {
    /// Without the instruction, a fused multiply-add is a slow library call.
    fused: bool,
}

impl Isa {
    /// `sums += factor * terms`
    #[inline(always)]
    pub(crate) fn accumulate<const N: usize>(self, sums: &mut [f32; N], factor: f32, terms: &[f32; N]) {
        for lane in 0..N {
            sums[lane] = self.mul_add(factor, terms[lane], sums[lane]);
        }
    }

    #[inline(always)]
    pub(crate) fn mul_add(self, a: f32, b: f32, c: f32) -> f32 {
        if self.fused { a.mul_add(b, c) } else { a * b + c }
    }
}

#[cfg(test)]
thread_local! {
    /// Lets a test run the portable form on any machine.
    pub(crate) static PORTABLE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Runs `kernel`, which must be `#[inline(always)]` so that it is compiled once for each instruction set.
#[inline(always)]
pub(crate) fn dispatch<R>(kernel: impl FnOnce(Isa) -> R) -> R {
    let portable = Isa { fused: cfg!(target_arch = "aarch64") };
    #[cfg(test)]
    if PORTABLE.get() {
        return kernel(portable);
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<R>(kernel: impl FnOnce(Isa) -> R) -> R {
            kernel(Isa { fused: true })
        }
        #[expect(unsafe_code)]
        // SAFETY: the CPU has both features, as was just checked.
        return unsafe { with_avx2(kernel) };
    }
    kernel(portable)
}

/// The body of a kernel, with `$isa` bound to the instruction set.
macro_rules! vectorized {
    (|$isa:pat_param| $body:expr) => {
        $crate::dispatch::dispatch(
            #[inline(always)]
            |$isa: $crate::dispatch::Isa| $body,
        )
    };
}
pub(crate) use vectorized;
