import re

import ml_dtypes
import numpy as np
import pytest

import kernlet
from command import run_example
from comparisons import gaussian, relative_error
from kernlet import DiffusionPolicy, Error
from policy_checkpoints import CAMERA, STATE, WORLD, PolicyCheckpoint

NOISE, CONDITION, DRAWS = gaussian(8, 2), gaussian(16), gaussian(4, 8, 2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return PolicyCheckpoint.random().save(tmp_path_factory.mktemp("policy"))


@pytest.fixture(scope="module")
def camera_folder(tmp_path_factory):
    return PolicyCheckpoint.random(camera=True).save(tmp_path_factory.mktemp("camera"))


def seeded(folder, seed=1):
    policy = DiffusionPolicy(folder)
    policy.reset(seed)
    return policy


def state_at(tick):
    return np.float32([1, 256, 15]) + gaussian(3, seed=tick) * np.float32([1, 100, 2])


def world_at(tick):
    return {STATE: state_at(tick), WORLD: gaussian(5, seed=tick)}


def view_at(tick):
    return {
        STATE: state_at(tick),
        CAMERA: np.random.default_rng(tick).integers(0, 256, (40, 36, 3), np.uint8),
    }


@pytest.mark.parametrize("used", [1, 2, 3, 7])
@pytest.mark.parametrize("newer", [False, True])
def test_act_is_sample_on_the_normalized_history(used, newer, tmp_path):
    checkpoint = PolicyCheckpoint.random()
    checkpoint.config["n_action_steps"] = used
    policy = DiffusionPolicy(checkpoint.save(tmp_path, checkpoint.pipelines() if newer else None))
    assert policy.inputs == {STATE: (3,), WORLD: (5,)}
    assert (policy.observation_steps, policy.action_steps) == (2, used)
    for start in (0, 100):
        seen = [world_at(start + tick) for tick in range(2 * used + 1)]
        rows = [np.concatenate([(each[STATE] - [1, 256, 15]) / [2, 256, 5], each[WORLD]]) for each in seen]
        for tick, observation in enumerate(seen):
            planned = tick - tick % used
            condition = np.concatenate([rows[max(planned - 1, 0)], rows[planned]])
            expected = policy.sample(condition, NOISE, DRAWS)[1 + tick % used] * [100, 1] + [200, -3]
            assert policy.queued_actions == -tick % used
            np.testing.assert_allclose(policy.act(observation, NOISE, DRAWS), expected, 1e-4)
        policy.reset()


def test_a_seed_repeats_and_the_draws_are_gaussian(tmp_path):
    checkpoint = PolicyCheckpoint.random()
    checkpoint.config |= {"horizon": 2048, "clip_sample": False}
    for part in ("weight", "bias"):
        checkpoint.tensors[f"diffusion.unet.final_conv.1.{part}"] *= 0
    policy = DiffusionPolicy(checkpoint.save(tmp_path))
    # With no noise predicted, one step gives the draws back, larger by 0.03%.
    draws = policy.sample(CONDITION, steps=1, seed=5)
    assert abs(draws.mean()) < 0.05 and abs(draws.std() - 1) < 0.05 and abs((draws**4).mean() - 3) < 0.4
    assert not np.array_equal(policy.sample(CONDITION, steps=1), draws)
    assert np.array_equal(policy.sample(CONDITION, steps=1, seed=5), draws)


def test_an_episodes_seed_gives_each_chunk_its_own_draws(folder):
    def chunks(seed):
        policy = seeded(folder, seed)
        return np.stack([policy.act(world_at(0)) for _ in range(6)]).reshape(2, -1)

    assert np.array_equal(chunks(1), chunks(1))
    assert not np.allclose(*chunks(1)) and not np.allclose(chunks(1), chunks(2))


@pytest.mark.parametrize(("weights", "bound"), [("f32", 1e-5), ("bf16", 0.02), ("int8", 0.05)])
def test_each_type_of_weights_on_every_target(folder, weights, bound, base_target):
    result = DiffusionPolicy(folder, weights).denoise(NOISE, 50, CONDITION)
    kernlet.set_max_isa("portable")
    error = relative_error(result, DiffusionPolicy(folder).denoise(NOISE, 50, CONDITION))
    assert error < bound and (weights == "f32" or error > 1e-4)


def test_every_form_of_an_image_gives_the_same_action(camera_folder):
    policy, seen = DiffusionPolicy(camera_folder), view_at(0)

    def action(image):
        policy.reset()
        return policy.act(seen | {CAMERA: image, "task": "push the block", 3: None}, NOISE, DRAWS)

    expected, planes = action(seen[CAMERA]), seen[CAMERA].transpose(2, 0, 1) / 255
    assert np.array_equal(action(seen[CAMERA][..., ::-1].copy()[..., ::-1]), expected)
    for image in (planes, np.ascontiguousarray(planes, np.float32)):
        np.testing.assert_allclose(action(image), expected, 1e-4)
    np.testing.assert_allclose(action(planes.astype(ml_dtypes.bfloat16)), expected, 1e-2)
    assert not np.allclose(action(255 - seen[CAMERA]), expected, 1e-4)


def with_one(value, shape):
    array = np.zeros(shape, np.float32)
    array.flat[-2] = value
    return array


BAD_OBSERVATIONS = [
    ({CAMERA: ...}, f"lacks the camera '{CAMERA}'; it has {STATE}"),
    ({STATE: ...}, f"lacks '{STATE}'"),
    ({CAMERA: None}, f"'{CAMERA}' has shape []"),
    (
        {CAMERA: np.zeros((36, 40, 3), np.uint8)},
        "is u8 [36, 40, 3]; expected u8 [40, 36, 3] or f32 [3, 40, 36]",
    ),
    ({CAMERA: np.zeros((40, 36, 3), np.float32)}, "is f32 [40, 36, 3]"),
    ({CAMERA: np.zeros((40, 36, 3), np.int64)}, f"'{CAMERA}' has type int64"),
    ({CAMERA: with_one(255, (3, 40, 36))}, "runs from 0 to 255; expected floats from 0 to 1"),
    ({CAMERA: with_one(np.nan, (3, 40, 36))}, f"'{CAMERA}' holds a value that is not finite"),
    ({STATE: with_one(-np.inf, 3)}, f"value 1 of '{STATE}' is not finite"),
    ({STATE: [0, 0, 1e300]}, f"value 2 of '{STATE}' is not finite"),
    ({STATE: np.zeros((1, 3))}, "is f32 [1, 3]; expected f32 [3]"),
    ({STATE: ["a", "b", "c"]}, f"'{STATE}' has type"),
]


def test_a_bad_observation_is_named_and_leaves_the_policy_as_it_was(camera_folder):
    disturbed, plain = seeded(camera_folder), seeded(camera_folder)
    for tick in range(7):
        for change, words in BAD_OBSERVATIONS:
            bad = {key: value for key, value in (view_at(99) | change).items() if value is not ...}
            with pytest.raises(Error, match=re.escape(words)):
                disturbed.act(bad)
        with pytest.raises(Error, match="noise holds a value that is not finite"):
            disturbed.act(view_at(99), NOISE * np.inf)
        assert np.array_equal(disturbed.act(view_at(tick)), plain.act(view_at(tick)))


def test_a_plan_that_overflows_is_refused_and_forgotten(folder):
    disturbed, plain = seeded(folder), seeded(folder)
    for tick in range(7):
        if tick % 3 == 0:
            with pytest.raises(Error, match="the result is not finite"):
                disturbed.act(world_at(99) | {WORLD: np.full(5, 3e38)})
        assert np.array_equal(disturbed.act(world_at(tick)), plain.act(world_at(tick)))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"noise": NOISE.T}, "noise has shape [2, 8]; expected [8, 2]"),
        ({"step_noise": DRAWS[:3]}, "step_noise has 48 values; expected 64"),
        ({"step_noise": DRAWS[:0]}, "step_noise has shape [0, 8, 2]"),
        ({"steps": 0}, "0 steps; expected 1 to 100"),
        ({"steps": 101}, "101 steps"),
        ({"scheduler": "euler"}, "expected one of ddpm, ddim"),
        ({"condition": CONDITION * np.nan}, "condition holds a value that is not finite"),
    ],
)
def test_bad_arguments(folder, arguments, words):
    with pytest.raises(Error, match=re.escape(words)):
        DiffusionPolicy(folder).sample(**{"condition": CONDITION} | arguments)


def test_other_bad_calls(folder):
    for call, words in (
        (lambda: DiffusionPolicy(folder).denoise(NOISE, 100, CONDITION), "timestep is 100; expected 0 to 99"),
        (lambda: DiffusionPolicy(folder).act([1]), "expected a dict"),
        (lambda: DiffusionPolicy(folder, "q4_0"), "expected one of f32, bf16, int8"),
        (lambda: DiffusionPolicy(folder, device="tpu"), "device is 'tpu'"),
        (lambda: DiffusionPolicy(folder / "model.safetensors"), "not a folder"),
    ):
        with pytest.raises(Error, match=words):
            call()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"type": "act"}, 'type is "act"; expected diffusion'),
        ({"prediction_type": "v_prediction"}, 'prediction_type is "v_prediction"'),
        ({"beta_schedule": "sigmoid"}, 'beta_schedule is "sigmoid"'),
        ({"beta_schedule": "linear", "beta_start": 0}, "beta_start and beta_end leave a signal of 1"),
        ({"noise_scheduler_type": "PNDM"}, 'noise_scheduler_type is "PNDM"'),
        ({"use_transformer": True}, "unsupported feature: use_transformer"),
        ({"use_peft": True}, "use_peft"),
        ({"horizon": 7}, "horizon is 7; expected a multiple of 2"),
        ({"down_dims": []}, "down_dims is []"),
        ({"n_groups": 5}, "n_groups is 5"),
        ({"n_obs_steps": 3}, "cond_encoder.1.weight' has shape [32, 24]; the configuration implies [32, 32]"),
        ({"input_features": {STATE: 3}}, f"feature '{STATE}': type is missing"),
        ({"normalization_mapping": {"STATE": "ROBUST"}}, "'ROBUST' for STATE"),
        ({"normalization_mapping": {}}, f"statistics for '{STATE}', but normalization_mapping gives no"),
        ({"normalization_mapping": None}, "normalization_mapping is missing"),
        ({"tags": ["x" * 300_000]}, "bytes of JSON; expected at most 262144"),
    ],
)
def test_a_configuration_that_is_not_implemented_is_named(changes, words, tmp_path):
    checkpoint = PolicyCheckpoint.random()
    checkpoint.config |= changes
    with pytest.raises(Error, match=re.escape(words)):
        DiffusionPolicy(checkpoint.save(tmp_path))


@pytest.mark.parametrize("newer", [False, True])
def test_no_statistic_is_silently_skipped(newer, tmp_path):
    def load(**changes):
        checkpoint = PolicyCheckpoint.random()
        statistics = checkpoint.statistics | changes
        checkpoint.statistics = {
            key: np.float32(value) for key, value in statistics.items() if value is not None
        }
        DiffusionPolicy(checkpoint.save(tmp_path, checkpoint.pipelines() if newer else None))

    with pytest.raises(Error, match=r"action\.min' is missing; found .*so100.buffer.action\.min"):
        load(**{"action.min": None, "so100.buffer.action.min": [0, 0]})
    for value, words in (
        ([np.inf] * 2, "is not finite"),
        ([0], "expected 2 floats"),
        ([400, -5], "at least -4"),
    ):
        with pytest.raises(Error, match=words):
            load(**{"action.max": value})


def test_processors_that_would_change_the_result_are_refused(tmp_path):
    checkpoint = PolicyCheckpoint.random()
    for damage, words in (
        (lambda steps: steps.append({"registry_name": "delta_actions"}), "unsupported step 'delta_actions'"),
        (lambda steps: steps.clear(), "normalizes ACTION by IDENTITY, but config.json's .* has MIN_MAX"),
        (lambda steps: steps[0].pop("state_file"), "'action.min' is missing; found none"),
        (lambda steps: steps[0].update(state_file="../other.safetensors"), "a file in the same folder"),
        (lambda steps: steps[0]["config"].update(features={}), "features lack 'action'"),
    ):
        pipelines = checkpoint.pipelines()
        damage(pipelines["post"])
        with pytest.raises(Error, match=words):
            DiffusionPolicy(checkpoint.save(tmp_path, pipelines))
    (tmp_path / "policy_postprocessor.json").unlink()
    with pytest.raises(Error, match=r"policy_postprocessor\.json"):
        DiffusionPolicy(tmp_path)


def test_a_renamed_key_is_found_under_either_name(folder, tmp_path):
    checkpoint = PolicyCheckpoint.random()
    pipelines = checkpoint.pipelines()
    renaming = {"registry_name": "rename_observations_processor", "config": {"rename_map": {"joints": STATE}}}
    pipelines["pre"].insert(0, renaming)
    expected = DiffusionPolicy(folder).act(world_at(0), NOISE, DRAWS)
    for key in ("joints", STATE):
        policy = DiffusionPolicy(checkpoint.save(tmp_path, pipelines))
        assert np.allclose(policy.act({key: state_at(0), WORLD: world_at(0)[WORLD]}, NOISE, DRAWS), expected)
        with pytest.raises(Error, match=f"'{key}' has type"):
            policy.act({key: ["a", "b", "c"], WORLD: world_at(0)[WORLD]})


def test_a_training_runs_folder_points_to_its_policy(tmp_path):
    (tmp_path / "checkpoints/last/pretrained_model").mkdir(parents=True)
    for given in (tmp_path, tmp_path / "checkpoints/last"):
        with pytest.raises(Error, match=r"the policy is in .*checkpoints/last/pretrained_model"):
            DiffusionPolicy(given)


def test_missing_extra_and_spoilt_tensors(tmp_path):
    name = "diffusion.unet.mid_modules.1.conv2.block.0.weight"
    checkpoint = PolicyCheckpoint.random()
    weight = checkpoint.tensors.pop(name)
    with pytest.raises(Error, match=f"'{name}' is missing"):
        DiffusionPolicy(checkpoint.save(tmp_path))
    checkpoint.tensors[name] = weight * np.nan
    with pytest.raises(Error, match="a weight is not finite"):
        DiffusionPolicy(checkpoint.save(tmp_path)).act(world_at(0))
    checkpoint.tensors["diffusion.unet.attention.weight"] = weight
    with pytest.raises(Error, match=r"unsupported tensor 'diffusion\.unet\.attention"):
        DiffusionPolicy(checkpoint.save(tmp_path))


def test_the_control_loop_example_counts_its_misses(camera_folder):
    assert "20 ticks at 1e+06 Hz: 20 missed" in run_example("control_loop", camera_folder, 1e6, 20)
