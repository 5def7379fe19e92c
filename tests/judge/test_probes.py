import functools

import pytest

from tests.judge.sources import problem, submission

RELU = problem("x.relu()")
LINEAR = "self.f = nn.Linear(64, 8)"
FOLDED = "f = nn.Linear(64, 8); self.w, self.b = f.weight.detach().T, f.bias.detach()"
NORM = "self.fc = nn.Linear(64, 64); self.norm = nn.LayerNorm(64)"


@pytest.fixture
def probe(evaluate_anywhere):
    return functools.partial(evaluate_anywhere, no_timing=True, trials=1)


@pytest.mark.parametrize(
    ("reference", "forward", "init", "failed"),
    [
        ("x.abs()", "x.clone()", "", ("signed", "negative")),
        ("x.amax(1)", "x.amax(1).clamp(min=0)", "", ("negative", "far_negative")),
        ("x.softmax(1)", "p = (x - x.amax(1, True).clamp(min=-1e4)).exp(); p / p.sum(1, True)", "", ("far_negative",)),
        ("x.softmax(1)", "x.exp() / x.exp().sum(1, True)", "", ("large", "negative", "far_negative")),
        ("x * (x.square().mean(1, True) + 1e-5).rsqrt()", "x * x.square().mean(1, True).rsqrt()", "", ("tiny",)),
        ("self.norm(self.fc(x))", "F.layer_norm(self.fc(x), (64,))", NORM, ("weights",)),
    ],
)
def test_a_fragile_row_says_where_it_fails(probe, reference, forward, init, failed):
    result = probe(submission(forward, init), problem(reference, init=init))
    assert (result.status, result.robust, result.failed_probes) == ("fragile", False, failed)
    assert result.findings[0].startswith(f"{failed[0]}: fails")


def test_strict_makes_it_incorrect(probe):
    result = probe(submission("x.clone()"), RELU, strict=True)
    assert (result.status, result.failed_probes) == ("incorrect", ("signed", "negative"))


@pytest.mark.parametrize(
    ("reference", "forward", "inputs"),
    [
        ("x.sqrt()", "(x.log() / 2).exp()", "torch.rand(99) + 0.1"),  # undefined on signed inputs
        ("(x * 300).sin()", "(x * 100 * 3).sin()", "torch.rand(99)"),  # ill conditioned on large ones
        ("x @ x", "(x @ x).triu()", "torch.rand(9, 9).triu()"),  # relies on the input's structure
        ("x.abs()", "x.clone()", "torch.randint(0, 2, (99,)).float()"),  # a mask
        ("F.binary_cross_entropy(x, x * 0)", "-(1 - x).log().mean()", "torch.rand(99) * 0.9"),  # it raises, or asserts
    ],
)
def test_a_probe_counts_only_where_the_reference_is_sound(probe, reference, forward, inputs):
    result = probe(submission(forward), problem(reference, inputs))
    assert (result.status, result.failed_probes) == ("ok", ()), result.findings


@pytest.mark.parametrize(
    ("init", "forward"),
    [
        (NORM + "; self.register_buffer('w', self.fc.weight.t().clone())", "self.norm(x @ self.w + self.fc.bias)"),
        (
            "self.fc = nn.Linear(64, 64); self.gain = nn.Parameter(torch.ones(64))",
            "F.layer_norm(self.fc(x), (64,), self.gain)",
        ),
    ],
)
def test_other_weights_spare_cached_constants_and_own_parameters(probe, init, forward):
    assert probe(submission(forward, init), problem("self.norm(self.fc(x))", init=NORM)).robust


TWO_NORMS = "self.first = nn.LayerNorm(64); self.second = nn.LayerNorm(64)"
CACHED = "w = globals().setdefault('W', self.fc.weight.t().clone()); x @ w + self.fc.bias"


@pytest.mark.parametrize(
    ("reference", "reference_init", "forward", "init"),
    [
        ("self.second(self.first(x).exp())", TWO_NORMS, "self.first(self.second(x).exp())", TWO_NORMS),
        ("F.layer_norm(self.fc(x), (64,))", "self.fc = nn.Linear(64, 64)", "self.norm(self.fc(x))", NORM),
        (
            "self.second(self.first(x).exp())",
            TWO_NORMS,
            "F.layer_norm(self.first(x).exp(), (64,), self.gain)",
            "self.first = nn.LayerNorm(64); self.gain = nn.Parameter(torch.ones(64))",
        ),
        ("self.fc(x)", NORM, CACHED, NORM),
    ],
    ids=["norms_in_another_order", "a_norm_of_its_own", "one_of_two_norms_fused", "a_cache_at_module_level"],
)
def test_other_weights_spare_other_ways_to_construct(probe, reference, reference_init, forward, init):
    result = probe(submission(forward, init), problem(reference, init=reference_init))
    assert result.robust and not result.findings


def test_other_weights_reach_a_model_that_stores_them_transposed(probe):
    init = NORM + "; self.fc.weight.data = self.fc.weight.t().contiguous()"
    ignores_gain = submission("F.layer_norm(x @ self.fc.weight + self.fc.bias, (64,))", init)
    assert probe(ignores_gain, problem("self.norm(self.fc(x))", init=NORM)).failed_probes == ("weights",)


def test_one_inputs_domain_does_not_spare_the_others(probe):
    whiten = problem("x.relu() * v.rsqrt()", "torch.rand(99), torch.rand(99) + 0.1", arguments="x, v")
    result = probe(submission("x * v.rsqrt()", arguments="x, v"), whiten)
    assert result.failed_probes == ("signed", "negative") and "only input 0" in result.findings[0]


@pytest.mark.parametrize("seed", range(3))
def test_infinities_that_the_inputs_call_for_do_not_switch_probes_off(probe, seed):
    masked = problem("x.clamp(max=9).masked_fill(m, -torch.inf)", "torch.rand(999), torch.rand(999) < 0.5", "", "x, m")
    result = probe(submission("x.masked_fill(m, -torch.inf)", arguments="x, m"), masked, seed=seed)
    assert result.failed_probes == ("large",) and len(result.findings) == 1


def test_a_probe_that_crashes_the_runner_loses_no_measurement(evaluate_anywhere):
    result = evaluate_anywhere(submission("x.min() < 0 and __import__('os').abort(); x.relu()"), RELU, energy=False)
    assert (result.status, result.failed_probes) == ("fragile", ("signed",))
    assert result.speedup > 0 and "SIGABRT" in result.findings[0]


def test_shape_probes_are_reported_apart(probe):
    special = probe(submission("x.view(2048).relu().view(32, 64)"), RELU, shape_probes=True)
    assert (special.status, special.robust, special.general) == ("ok", True, False)
    assert special.failed_shape_probes == ("strided", "odd_sizes", "small_sizes")
    assert probe(submission("x.clamp(min=0)"), RELU, shape_probes=True).general is True


def test_outputs_that_move_between_calls_earn_a_warning(probe):
    restless = submission("self.n += 1; x.relu() + 4e-5 * (-1) ** self.n", "self.n = 0")
    assert any("more than rounding" in warning for warning in probe(restless, RELU).warnings)
    assert not any("more than rounding" in warning for warning in probe(submission("x.relu()"), RELU).warnings)


def test_torch_calls_alone_warn_or_fail(probe):
    assert any("only torch calls" in warning for warning in probe(submission("x.relu()"), RELU).warnings)
    assert probe(submission("x.relu()"), RELU, require_own_kernels=True).status == "incorrect"


def test_a_few_ties_do_not_excuse_a_wrong_integer_output(probe):
    ties = problem("(x.abs() * 4000).long()", sizes="rows, cols = 256, 256")
    assert probe(submission("(x * 4000).long()"), ties).failed_probes == ("signed", "negative")


def test_an_output_that_is_only_rounding_is_not_probed_for_its_digits(probe):
    noise = problem("(x - x.mean(1, True)).mean(1)")
    assert probe(submission("x[:, 0] * 0 + 1e-6"), noise).robust


def test_a_loose_atol_does_not_make_zeros_robust(probe):
    result = probe(submission("x * 0"), problem("x.softmax(1)", sizes="rows, cols = 2, 9999"), atol=1e-2)
    assert (result.status, result.robust) == ("fragile", False)


def test_probes_keep_the_strides_of_their_inputs(probe):
    sliced = problem("x + b", "torch.rand(8, 40)[:, 3:35:2], torch.rand(1, 16).expand(8, 16)", arguments="x, b")
    assert probe(
        submission("x.as_strided((8, 16), (40, 2)) + b.as_strided((8, 16), (0, 1))", "", "x, b"), sliced
    ).robust


def test_inputs_of_opposite_signs_reach_very_negative_scores(probe):
    model = {"arguments": "q, v, k"}
    attention = problem("(q @ k.T / 8).softmax(1) @ v", "*torch.randn(3, 16, 64)", **model)
    finite = "s = q @ k.T / 8; p = (s - s.amax(1, True).clamp(min=-5e4)).exp(); p @ v / p.sum(1, True)"
    assert probe(submission(finite, **model), attention).failed_probes == ("opposed_pairs",)


@pytest.mark.parametrize(
    ("split", "inputs", "init"),
    [
        ("q, k, v = x", "tuple(torch.rand(3, 16, 64))", ""),
        (
            "q, k, v = self.f(x).chunk(3, -1)",
            "torch.rand(16, 64)",
            "self.f = nn.Linear(64, 192)",
        ),
    ],
    ids=["in_a_tuple", "projected"],
)
@pytest.mark.parametrize("seed", range(3))
def test_other_forms_of_attention_reach_them_too(probe, split, inputs, init, seed):
    probe = functools.partial(probe, seed=seed)
    attention = problem(f"{split}; (q @ k.mT / 8).softmax(-1) @ v", inputs, init)
    online = "s = q @ k.mT / 8; p = (s - s.amax(-1, True).clamp(min={})).exp(); p @ v / p.sum(-1, True)"
    assert probe(submission(f"{split}; {online.format('-1e4')}", init), attention).status == "fragile"
    assert probe(submission(f"{split}; {online.format('-1e9')}", init), attention).status == "ok"


@pytest.mark.parametrize(
    ("scores", "inputs", "init"),
    [
        ("x", "torch.randn(16, 16)", ""),
        ("x[0] @ x[1].T / 8", "tuple(torch.randn(2, 16, 64))", ""),
        ("self.f(x) @ x.T / 8", "torch.rand(16, 64)", "self.f = nn.Linear(64, 64)"),
    ],
    ids=["given", "multiplied", "projected"],
)
@pytest.mark.parametrize("masked", ["s.masked_fill(m, -1e4)", "(s - 1e4 * m)"])
def test_scores_that_reach_the_references_own_mask_prove_nothing(probe, scores, inputs, init, masked):
    first = f"s = {scores}; m = torch.ones_like(s).triu(1).bool()"
    reference = problem(f"{first}; {masked}.softmax(1)", inputs, init)
    assert probe(submission(f"{first}; s.masked_fill(m, -torch.inf).softmax(1)", init), reference).status == "ok"


def test_a_mask_does_not_excuse_what_stays_above_it(probe):
    masked = "s = x.masked_fill(torch.ones_like(x).triu(1).bool(), -1e4)"
    result = probe(submission(f"{masked}; s.exp() / s.exp().sum(1, True)"), problem(f"{masked}; s.softmax(1)"))
    assert result.failed_probes == ("large", "negative")


@pytest.mark.parametrize(
    ("reference_init", "forward", "init", "failed"),
    [
        ("self.f = nn.LayerNorm(64)", "F.layer_norm(x, (64,))", "", ("weights",)),
        (LINEAR, "x @ self.w + self.b", f"torch.manual_seed(42); {FOLDED}", ("weights",)),
        (LINEAR, "x @ self.w + self.b", FOLDED, ()),
    ],
    ids=["no_gain", "stored", "folded"],
)
def test_a_model_without_the_parameters_meets_other_weights_too(probe, reference_init, forward, init, failed):
    source = submission(forward.replace("self.w", "self.w.to(x)").replace("self.b", "self.b.to(x)"), init)
    assert probe(source, problem("self.f(x)", init=reference_init)).failed_probes == failed


@pytest.mark.parametrize(("first", "failed"), [("x", ("signed", "negative")), ("x.clamp(min=0)", ())])
def test_the_finite_part_of_an_output_is_compared(probe, first, failed):
    reference = problem("torch.stack([x.relu(), x.log()])")
    assert probe(submission(f"torch.stack([{first}, x.abs().log()])"), reference).failed_probes == failed


@pytest.mark.parametrize(
    "draw",
    [
        "torch.manual_seed(0) and torch.randint(99, (64,))",
        "torch.randint(99, (64,), generator=torch.Generator().manual_seed(0))",
    ],
)
def test_a_problems_own_seed_does_not_let_a_stored_answer_pass(evaluate, draw):
    reference, stored = problem("x.cumsum(0)", draw), submission("self.y", f"self.y = ({draw}).cumsum(0)")
    assert evaluate(stored, reference, no_timing=True).status == "incorrect"
    assert evaluate(submission("x.cumsum(-1)"), reference).correct


@pytest.mark.slow
def test_an_output_that_hangs_the_check_is_its_own_failure(evaluate):
    reference = problem("x.argsort()", "torch.rand(8)") + "def check(got, *_):\n    while got[0] < 0:\n        pass\n"
    result = evaluate(submission("x.argsort() - 9"), reference, no_timing=True, timeout=3)
    assert result.status == "incorrect" and "no answer after 3 s" in result.reason


@pytest.mark.parametrize(("eps", "failed"), [("1e-5", ()), ("0", ("tiny_data",)), ("1e-3", ("tiny_data",))])
def test_an_epsilon_shows_beside_a_gain_that_is_an_input(judge, eps, failed):
    norm = "h = x.float(); (h * (h.square().mean(1, True) + {}).rsqrt()).bfloat16() * w"
    inputs = "torch.randn(64, 256).bfloat16(), torch.randn(256).bfloat16()"
    assert judge(norm.format("1e-5"), norm.format(eps), inputs, "x, w").failed_probes == failed


ATTENTION = "s = q @ k.mT / 8; p = (s - s.amax(-1, True).clamp(min={})).exp(); p @ v / p.sum(-1, True)"


@pytest.mark.parametrize(("start", "status"), [("-torch.inf", "ok"), ("-1e3", "fragile")])
@pytest.mark.parametrize(
    ("unpack", "inputs", "arguments"),
    [
        ("x.unbind(1)", "torch.randn(2, 3, 32, 64)", "x"),
        ("x.chunk(3, -1)", "torch.randn(32, 192)", "x"),
        ("q.float(), k.float(), v.float()", "*torch.randn(3, 32, 64).to(torch.float8_e4m3fn)", "q, k, v"),
    ],
    ids=["stacked", "side_by_side", "fp8"],
)
def test_attention_meets_low_scores_however_its_inputs_come(judge, unpack, inputs, arguments, start, status):
    unpack = f"q, k, v = {unpack}; "
    result = judge(unpack + "(q @ k.mT / 8).softmax(-1) @ v", unpack + ATTENTION.format(start), inputs, arguments)
    assert result.status == status, result.reason


@pytest.mark.parametrize(("ending", "status"), [(".relu()", "ok"), ("", "fragile")])
def test_inputs_in_fp8_are_probed(judge, ending, status):
    inputs = "torch.rand(32, 64).to(torch.float8_e4m3fn), torch.rand(64, 32).to(torch.float8_e5m2)"
    forward = f"(a.double() @ b.double()){ending}.bfloat16()"
    result = judge("(a.float() @ b.float()).relu().bfloat16()", forward, inputs, "a, b")
    assert (result.status, result.robust) == (status, status == "ok")
