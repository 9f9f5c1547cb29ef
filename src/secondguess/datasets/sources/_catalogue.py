"""Public tables of repeated measurements, each declared with the keys that a user would write.

To add one, add an entry here and a row to `data/manifest.tsv`. The first target is the default.
"""

from secondguess.datasets.sources._declared import DeclaredTable

TABLES = {
    "heady_fertilizer": DeclaredTable(
        summary="Crop yield, by the amounts of nitrogen, phosphorus and potassium fertiliser.",
        notes="Two plots each; untested combinations have no yield. Corn is in bushels per acre, "
        "and clover and alfalfa are in tons per acre.",
        keys={"inputs": ["crop", "N", "P", "K"], "targets": ["yield"]},
        along="P",
    ),
    "edwards_oats": DeclaredTable(
        summary="Yield and test weight of oats, by year, location and genotype.",
        notes="The repeats are three field blocks.",
        keys={
            "inputs": ["year", "loc", "gen"],
            "targets": ["yield", "testwt"],
            "batch": ["eid", "block"],
        },
        along="year",
    ),
    "nelson_breakdown": DeclaredTable(
        summary="Dielectric breakdown strength y, by ageing time x1 and temperature x2.",
        notes="Four specimens each.",
        keys={
            "inputs": ["x1", "x2"],
            "targets": ["y"],
            "units": {"x1": "weeks", "x2": "°C", "y": "kV"},
        },
        along="x1",
    ),
    "bactgrowth_plate": DeclaredTable(
        summary="Bacterial growth in a plate reader, by strain, antibiotic concentration and time.",
        notes="Each of the two repeats is one well's time course, so noise is correlated along "
        "time. A curve stays on one side of a split.",
        keys={
            "inputs": ["strain", "conc", "time"],
            "targets": ["value"],
            "group": ["strain", "conc"],
            "batch": ["strain", "conc", "replicate"],
        },
        along="time",
    ),
    "hplc_peak": DeclaredTable(
        summary="Peak area of an automated liquid chromatograph, by six injection settings.",
        notes="379 of the 1,007 settings were repeated. The areas are skewed, and some are 0.",
        keys={
            "column_names": [
                *("sample_loop", "additional_volume", "tubing_volume", "sample_flow"),
                *("push_speed", "wait_time", "peak_area"),
            ],
            "inputs": [
                *("sample_loop", "additional_volume", "tubing_volume", "sample_flow"),
                *("push_speed", "wait_time"),
            ],
            "targets": ["peak_area"],
        },
        along="sample_loop",
    ),
    "vowel_formants": DeclaredTable(
        summary="Fundamental and formant frequencies of vowels, by type of speaker, sex and vowel.",
        notes="Each speaker said each vowel twice. The speaker is a hidden input, and stays on one "
        "side of a split.",
        keys={
            "inputs": ["type", "sex", "vowel"],
            "targets": ["f0", "f1", "f2", "f3"],
            "group": "speaker",
            "units": {"f0": "Hz", "f1": "Hz", "f2": "Hz", "f3": "Hz"},
        },
    ),
    "turning_roughness": DeclaredTable(
        summary="Surface roughness of turned steel, by cutting settings, tool wear and position.",
        notes="The repeats are profilometer readings of one shaft, not new cuts, except at the "
        "centre point; so they understate the noise between runs. Some values look mistyped.",
        keys={
            "column_names": [  # the header of the diameter is mis-encoded
                *("Number", "Vc", "f", "d", "diameter", "VB", "P", "Replicate"),
                *("Ra", "Rz", "Rq", "Rt", "Sm"),
            ],
            "inputs": ["Vc", "f", "d", "diameter", "VB", "P"],
            "targets": ["Ra", "Rz", "Rq", "Rt", "Sm"],
            "batch": ["Number", "diameter", "VB"],
        },
        along="Vc",
    ),
    "antibody_cr6261": DeclaredTable(
        summary="Binding (−log₁₀ Kd) of antibody variants to two antigens, by eleven mutations.",
        notes="Up to three replicates each. The values are censored at 7, where repeats tie.",
        keys={
            "inputs": [f"pos{number}" for number in range(1, 12)],
            "targets": {"h1": ["repa", "repb", "repc"], "h9": ["repx", "repy", "repz"]},
        },
    ),
    "lac_induction": DeclaredTable(
        summary="Gene expression by flow cytometry, by operator, repressor count and inducer.",
        notes="About eleven repeats each, from runs on different dates or by different people.",
        keys={
            "inputs": ["binding_energy", "rbs", "repressors", "IPTG_uM"],
            "targets": ["mean_YFP_A"],
            "batch": ["date", "username"],
        },
        along="IPTG_uM",
    ),
    "flaviolin_media": DeclaredTable(
        summary="Flaviolin production of Pseudomonas putida, by thirteen components of its medium.",
        notes="Three wells each. Media were chosen adaptively after two Latin hypercube rounds.",
        keys={
            "inputs": [
                *("H3BO3[mM]", "Glucose[mM]", "K2SO4[mM]", "K2HPO4[mM]", "FeSO4[mM]"),
                *("NH4Cl[mM]", "MgCl2[mM]", "NaCl[mM]", "(NH4)6Mo7O24[mM]", "CoCl2[mM]"),
                *("CuSO4[mM]", "MnSO4[mM]", "ZnSO4[mM]"),
            ],
            "targets": ["OD340"],
        },
        along="NaCl[mM]",
    ),
    "spark_kmeans": DeclaredTable(
        summary="Run time of k-means jobs on Spark, by cluster and problem size.",
        notes="Five runs each. The times are whole numbers, with heavy-tailed noise.",
        keys={
            "inputs": ["instance_count", "machine_type", "features", "observations", "k"],
            "targets": ["gross_runtime"],
        },
        along="instance_count",
    ),
    "dqn_seeds": DeclaredTable(
        summary="Learning curves of a deep Q-network, by reward delay and sequence length.",
        notes="Each of the ten repeats is one seed's curve, so noise is correlated along the "
        "iterations. A curve stays on one side of a split.",
        keys={
            "inputs": ["delay", "sequence_length", "training_iteration"],
            "targets": ["episode_reward_mean", "episode_len_mean"],
            "group": ["delay", "sequence_length"],
            "batch": ["delay", "sequence_length", "dummy_seed"],
        },
        along="training_iteration",
    ),
    "contrast_sensitivity": DeclaredTable(
        summary="Human contrast sensitivity, by luminance, spatial frequency, size and colour.",
        notes="The repeats are mostly different observers, so noise includes their differences "
        "and is correlated across conditions. The file's other studies are excluded.",
        keys={
            "where": {"dataset": "hdr_csf"},
            "inputs": ["luminance", "s_frequency", "ge_sigma", "col_dir_id"],
            "categorical": ["col_dir_id"],
            "targets": ["sensitivity"],
            "batch": "observer",
        },
        along="s_frequency",
    ),
    "battery_lifetime": DeclaredTable(
        summary="Lifetime of lithium-ion cells, by charge and discharge rate.",
        notes="The repeats are about four cells of one group. The group's depth of discharge is a "
        "hidden input.",
        keys={"inputs": ["Chg C-rate", "Dchg C-rate"], "targets": ["Lifetime"], "group": "Group"},
        along="Chg C-rate",
    ),
}

CATALOGUE = {name: table.build_source(name) for name, table in TABLES.items()}
