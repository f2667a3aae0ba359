//! Builds `abi.c` for the MPI that `MPICC` names, and links to that MPI.

use std::env;

const SOURCE: &str = "src/abi.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    println!("cargo::rerun-if-env-changed=MPICC");
    println!("cargo::rustc-check-cfg=cfg(int_handles)");

    let mpi = build_probe_mpi::probe().unwrap_or_else(|errors| panic!("no MPI found: {errors:#?}"));
    if let Ok(wanted) = env::var("MPICC") {
        // The probe settles for any other MPI, whose handles would crash the program.
        let is_found = mpi.mpicc.as_ref() == Some(&wanted) && !mpi.libs.is_empty();
        assert!(is_found, "MPICC is {wanted:?}: expected a compiler wrapper that answers -show");
    }

    let mut build = cc::Build::new();
    build.file(SOURCE).includes(&mpi.include_paths);
    if String::from_utf8_lossy(&build.expand()).contains("typedef int MPI_Comm;") {
        println!("cargo::rustc-cfg=int_handles");
        build.define("INT_HANDLES", None);
    }
    build.compile("abi");

    for path in &mpi.lib_paths {
        println!("cargo::rustc-link-search=native={}", path.display());
        println!("cargo::rustc-link-arg=-Wl,-rpath,{}", path.display());
    }
    for library in &mpi.libs {
        println!("cargo::rustc-link-lib={library}");
    }
}
