//! Macros that turn each named `fn name(stack: Stack)` into one test for each stack, such as
//! `name::system` and `name::rocm_7_2`.

/// An ordinary scenario: on the machine's ROCm and on 7.2, and under `--all` on the rest.
#[macro_export]
macro_rules! on_each_stack {
    ($($name:ident),+ $(,)?) => {
        $crate::on_stacks!([system, rocm_7_2], all adds [rocm_6_1, rocm_6_3, rocm_6_4]: $($name),+);
    };
}

/// A scenario of the core set: always on all five stacks.
#[macro_export]
macro_rules! core_on_each_stack {
    ($($name:ident),+ $(,)?) => {
        $crate::on_stacks!([system, rocm_6_1, rocm_6_3, rocm_6_4, rocm_7_2], all adds []: $($name),+);
    };
}

/// An ordinary OpenCL scenario: on 7.2, and under `--all` on the other stacks that have OpenCL.
#[macro_export]
macro_rules! on_opencl_stacks {
    ($($name:ident),+ $(,)?) => {
        $crate::on_stacks!([rocm_7_2], all adds [rocm_6_1, rocm_6_4]: $($name),+);
    };
}

/// Any choice of stacks. Those that `scripts/test --all` adds become ignored tests.
#[macro_export]
macro_rules! on_stacks {
    ($always:tt, all adds $added:tt: $($name:ident),+ $(,)?) => {
        $($crate::on_stacks!(@tests $name $always $added);)+
    };
    (@tests $name:ident [$($always:ident),*] [$($added:ident),*]) => {
        mod $name {
            $(
                #[test]
                fn $always() {
                    super::$name($crate::on_stacks!(@stack $always))
                }
            )*
            $(
                #[test]
                #[ignore = "runs with --all"]
                fn $added() {
                    super::$name($crate::on_stacks!(@stack $added))
                }
            )*
        }
    };
    (@stack system) => { $crate::Stack::System };
    (@stack rocm_6_1) => { $crate::Stack::Rocm61 };
    (@stack rocm_6_3) => { $crate::Stack::Rocm63 };
    (@stack rocm_6_4) => { $crate::Stack::Rocm64 };
    (@stack rocm_7_2) => { $crate::Stack::Rocm72 };
}
