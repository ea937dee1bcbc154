use crate::support::Folder;

#[test]
fn a_plan_and_a_direct_run_count_the_same_work() {
    let (folder, command) = (Folder::new(), "bench 3-5-2:tanh:ce:adam:7 --threads 1");
    let [plan, direct] =
        ["--profile", "--direct"].map(|it| folder.json(&format!("{command} {it}")));
    for result in [&plan, &direct] {
        let figure = |key: &str| result[key].as_f64().unwrap();
        // Three products a layer, less the one for the inputs' gradient.
        let flops = f64::from(2 * 7 * (2 * 3 * 5 + 3 * 5 * 2));
        assert!((figure("gflops") * figure("microseconds") * 1e3 - flops).abs() < 1e-6, "{result}");
        assert_eq!(result["workload"], "3-5-2:tanh:ce:adam:7");
    }
    assert!(plan["plan_bytes"].as_u64().unwrap() > 0 && direct["plan_bytes"].is_null());
    assert!(plan["profile"][0]["location"].as_str().unwrap().contains("mlp.rs:"), "{plan}");
}

#[test]
fn bad_workloads_are_refused() {
    let folder = Folder::new();
    for (workload, cause) in [
        ("4-2", "WIDTHS:ACTIVATION"),
        ("4:relu:ce:sgd:1", "an input and an output"),
        ("4-0-2:relu:ce:sgd:1", "a width"),
        ("4-2:swish:ce:sgd:1", "relu, tanh, sigmoid"),
        ("4-2:relu:ce:sgd:99999999999999999999", "the batch"),
        ("4000000000-4000000000:relu:ce:sgd:1", "GB"),
        ("1-10000-10000-1:relu:mse:sgd:5000", "operations"),
        ("4-2:relu:ce:sgd:1 --threads 0", "--threads"),
    ] {
        folder.refuses(&format!("bench {workload}"), &[cause]);
    }
}
