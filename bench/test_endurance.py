"""What a million calls, and a thousand loads, leave behind."""

from support.residue import growth_over_calls, growth_over_loads


def measure(benchmark, growth_over, *arguments):
    left = benchmark.pedantic(growth_over, arguments, rounds=1)
    benchmark.extra_info.update(left._asdict())
    print(left)
    assert left.resident_bytes < 1 << 20
    assert left.threads == left.files == 0


def test_a_million_calls(benchmark):
    measure(benchmark, growth_over_calls, 1_000_000)


def test_a_thousand_loads(benchmark, tmp_path):
    measure(benchmark, growth_over_loads, 1000, tmp_path)
