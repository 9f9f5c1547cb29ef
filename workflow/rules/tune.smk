# Score one trial of a tuned method on inner folds, with all its seeds and folds as one batch.
use rule fit as tune with:
    input:
        observations_path=jobs.get_observations_path,
    output:
        scores_path=directory(paths.TRIAL_SCORES),
    log:
        "logs/tune/{study}/{dataset}/{split}/{method}/{trial}.log",
    params:
        paths=serialize_paths,
        arguments=jobs.serialize_tune_arguments,
