import sys
from functools import partial
from pathlib import Path

import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.special
from harness import Figure, Job, Peer, regression_data
from interfaces import our_command, printed_json, python_command
from sklearn.linear_model import LinearRegression, SGDRegressor
from sklearn.preprocessing import StandardScaler

import slopewise as sw

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from descent.standard_problems import PROBLEMS

TITLE = "Descent"


def rosenbrock(x):
    a, b = x[::2], x[1::2]
    return (100 * (b - a**2) ** 2 + (1 - a) ** 2).sum()


def rosenbrock_gradient(x):
    a, b = x[::2], x[1::2]
    gradient = np.empty_like(x)
    gradient[1::2] = 200 * (b - a**2)
    gradient[::2] = -2 * a * gradient[1::2] - 2 * (1 - a)
    return gradient


def scipy_minimize(f, start, grad, **options):
    return scipy.optimize.minimize(f, start, jac=grad, method="L-BFGS-B", options=options)


def beale(v):
    x, y = v
    return (1.5 - x + x * y) ** 2 + (2.25 - x + x * y**2) ** 2 + (2.625 - x + x * y**3) ** 2


def beale_gradient(v):
    x, y = v
    a, b, c = 1.5 - x + x * y, 2.25 - x + x * y**2, 2.625 - x + x * y**3
    return 2 * np.array([a * (y - 1) + b * (y**2 - 1) + c * (y**3 - 1), x * (a + 2 * b * y + 3 * c * y**2)])


def bowl(size):
    weights = np.logspace(0, 2, size)
    return (lambda x: weights @ (x - 1) ** 2), (lambda x: 2 * weights * (x - 1)), np.zeros(size)


def logistic(rows, size):
    """The deviance of a logistic regression on correlated columns."""
    x, signal = regression_data(rows, size)
    x, y = x - 3, signal > np.median(signal)
    return (
        lambda b: np.logaddexp(0, x @ b).sum() - y @ (x @ b),
        lambda b: (scipy.special.expit(x @ b) - y) @ x,
        np.zeros(size),
    )


def minimising(name, f, grad, start):
    peer = Peer("SciPy L-BFGS-B", lambda: scipy_minimize(f, start, grad).x, target=1.0)
    return Job(f"minimize {name}", lambda: sw.minimize(f, start, grad).x, [peer], rtol=2e-3)


def minimize_jobs():
    for size in (2, 10, 50, 1000, 100_000):
        start = np.tile([-1.2, 1], size // 2)
        yield minimising(f"Rosenbrock, {size:,} variables", rosenbrock, rosenbrock_gradient, start)
    for size in (2, 7, 1000, 100_000):
        yield minimising(f"a bowl, {size:,} variables", *bowl(size))
    yield minimising("Beale's function", beale, beale_gradient, np.ones(2))
    for rows, size in ((301, 5), (2003, 23)):
        f, grad, start = logistic(rows, size)
        yield minimising(f"a logistic loss, {size} variables", f, grad, start)
        yield minimising(f"a logistic loss, {size} variables, no gradient", f, None, start)
    yield minimising("Beale's function, no gradient", beale, None, np.ones(2))
    yield minimising("Rosenbrock, 10 variables, no gradient", rosenbrock, None, np.tile([-1.2, 1], 5))


def text_jobs():
    """SciPy's users would type the function in Python, and leave the gradient to differences."""
    text, code = "(1-x)^2 + 100(y-x^2)^2", "lambda v: (1 - v[0])**2 + 100 * (v[1] - v[0]**2)**2"

    def valley(v):
        return (1 - v[0]) ** 2 + 100 * (v[1] - v[0] ** 2) ** 2

    peer = Peer("SciPy L-BFGS-B, no gradient", lambda: scipy_minimize(valley, [-1.2, 1], None).x)
    yield Job("minimize Rosenbrock as text", lambda: sw.minimize(text, [-1.2, 1]).x, [peer], rtol=1e-3)
    ours = our_command("minimize", text, "--start", "-1.2,1", "--json")
    theirs = python_command(
        "from scipy.optimize import minimize; "
        f"print(minimize({code}, [-1.2, 1], method='L-BFGS-B').x.tolist())"
    )
    peer = Peer("a SciPy script", lambda: printed_json(theirs))
    yield Job("slopewise minimize, the whole command", lambda: printed_json(ours)["x"], [peer], rtol=1e-3)


def calls_to_reach(problem, least, minimiser):
    """Calls of f until it is first within 1e-8 of the minimum; None if it never is."""
    values = []
    minimiser(lambda x: values.append(problem.f(x)) or values[-1], problem.start, problem.grad)
    reached = np.array(values) - least <= 1e-8 * max(1, least)
    return reached.argmax() + 1 if reached.any() else None


def evaluations():
    tireless = partial(scipy_minimize, gtol=0, ftol=0, maxiter=5000)
    ratios, solved, misled = [], 0, 0
    for problem in PROBLEMS:
        least = problem.least_near(sw.minimize(problem.f, problem.start, problem.grad).x)
        ours, theirs = (calls_to_reach(problem, least, minimiser) for minimiser in (sw.minimize, tireless))
        solved += bool(ours)
        ratios += [ours / theirs] if ours and theirs else []
        usual = scipy_minimize(problem.f, problem.start, problem.grad)
        misled += usual.success and usual.fun - problem.least_near(usual.x) > 1e-8 * max(1, least)
    return (
        f"{np.exp(np.mean(np.log(ratios))):.2f} of L-BFGS-B's, with {solved} of {len(PROBLEMS)} solved; "
        f"at its defaults L-BFGS-B claims success short of the minimum on {misled}"
    )


def sparse_data(rows, columns, skewed):
    """Ten nonzeros in a row. In skewed data, as in text, some columns are far more common than others."""
    rng = np.random.default_rng(0)
    places = (rng.random(10 * rows) ** (3 if skewed else 1) * columns).astype(np.int32)
    starts = np.arange(0, 10 * rows + 1, 10, dtype=np.int32)
    x = scipy.sparse.csr_array((rng.random(10 * rows), places, starts), shape=(rows, columns))
    x.sum_duplicates()
    return x, x @ rng.standard_normal(columns) + rng.standard_normal(rows)


def sparse_job(name, x, y, tol, **options):
    """At `tol`, scikit-learn matches our answer to six digits. At its default it stops well short of that."""
    peers = [Peer("scikit-learn, less accurate", lambda: LinearRegression().fit(x, y), None, compare=False)]
    if tol:
        peers.append(Peer("scikit-learn, as accurate", lambda: LinearRegression(tol=tol).fit(x, y).coef_))
    return Job(name, lambda: sw.fit_xy(x, y, **options).coef[1:], peers)


def scaled_sgd(x, y):
    scaler = StandardScaler().fit(x)
    return SGDRegressor(penalty=None, random_state=0).fit(scaler.transform(x), y).coef_ / scaler.scale_


def sgd_accuracy(x, y):
    direct, ours = sw.fit_xy(x, y), sw.fit_xy(x, y, solver="sgd")
    gaps = [
        np.max(np.abs(coef - direct.coef[1:]) / direct.se[1:]) for coef in (ours.coef[1:], scaled_sgd(x, y))
    ]
    return f"{gaps[0]:.1g} in {ours.descent.evaluations} passes; scaled SGDRegressor {gaps[1]:.2g}"


def regression_jobs():
    for rows, columns, size in ((1_000_000, 20, "1M × 20"), (30_011, 61, "30,011 × 61"), (503, 6, "503 × 6")):
        x, y = regression_data(rows, columns)
        for solver in ("descent", "sgd"):
            peer = Peer("scaled SGDRegressor", partial(scaled_sgd, x, y), compare=False)
            yield Job(f"fit_xy by {solver}, {size}", partial(sw.fit_xy, x, y, solver=solver), [peer])
        if rows == 1_000_000:
            accuracy = partial(sgd_accuracy, x, y)
            yield Figure("sgd's distance from the answer, in standard errors", accuracy, "0.01")


def sparse_jobs():
    wide = {"solver": "descent"}
    yield sparse_job("sparse 1M × 100k, even columns", *sparse_data(10**6, 10**5, False), 1e-9, **wide)
    yield sparse_job("sparse 1M × 100k, skewed columns", *sparse_data(10**6, 10**5, True), None, **wide)
    yield sparse_job("sparse 70,001 × 6,007", *sparse_data(70_001, 6007, False), 1e-9, **wide)
    yield sparse_job("sparse 1M × 1,000, direct", *sparse_data(10**6, 1000, True), 1e-9)


def jobs():
    yield Figure(f"Evaluations on {len(PROBLEMS)} standard problems (geometric mean)", evaluations, "0.65")
    yield from minimize_jobs()
    yield from text_jobs()
    yield from regression_jobs()
    yield from sparse_jobs()
