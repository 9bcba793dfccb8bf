"""The two thirds of the corpus that the compiler may be tuned on."""

import io
import json
import random
from collections.abc import Iterator
from typing import Any

import networkx
from programs.workload import Workload, given

from . import inputs


def blurhash_decode() -> Workload:
    from blurhash import decode, encode

    return given(decode, encode(inputs.picture(16, 12)), 64, 64)


def blurhash_encode() -> Workload:
    from blurhash import encode

    return given(encode, inputs.picture(64, 48))


def constraint_solutions() -> Workload:
    from constraint import AllDifferentConstraint, ExactSumConstraint, Problem

    def rows_of_fifteen() -> tuple[Any, ...]:
        problem = Problem()
        problem.addVariables(range(9), range(1, 10))
        problem.addConstraint(AllDifferentConstraint())
        for index in range(3):
            problem.addConstraint(ExactSumConstraint(15), range(3 * index, 3 * index + 3))
        return (problem,)

    return Workload(Problem.getSolutions, rows_of_fifteen)


def crc_checksum() -> Workload:
    from crc import Calculator, Crc32

    return given(Calculator(Crc32.CRC32).checksum, inputs.prose(6000).encode())


def dahuffman_encode() -> Workload:
    from dahuffman import HuffmanCodec

    text = inputs.prose(200_000)
    return given(HuffmanCodec.from_data(text).encode, text)


def diff_match_patch_diff() -> Workload:
    from diff_match_patch import diff_match_patch

    differ, text = diff_match_patch(), inputs.prose(4000)
    differ.Diff_Timeout = 0  # With a deadline, the result depends on the speed.
    return given(differ.diff_main, text, inputs.with_typos(text), False)


def earcut_triangulate() -> Workload:
    from earcut.earcut import earcut

    return given(earcut, [value for point in inputs.coastline(700) for value in point])


def fnvhash_fnv1a_64() -> Workload:
    from fnvhash import fnv1a_64

    return given(fnv1a_64, inputs.prose(300_000).encode())


def intervaltree_build() -> Workload:
    from intervaltree import IntervalTree

    draw = random.Random(1)
    starts = draw.sample(range(1_000_000), 6000)
    return given(IntervalTree.from_tuples, [(at, at + draw.randint(50, 5000)) for at in starts])


def json5_loads() -> Workload:
    import json5

    return given(json5.loads, json.dumps(inputs.records(50), indent=2))


def lzstring_compress() -> Workload:
    from lzstring import LZString

    return given(LZString.compressToBase64, inputs.prose(60_000))


def lzstring_decompress() -> Workload:
    from lzstring import LZString

    return given(LZString.decompressFromBase64, LZString.compressToBase64(inputs.prose(60_000)))


def networkx_betweenness() -> Workload:
    return given(networkx.betweenness_centrality, inputs.social_network(200))


def networkx_cliques() -> Workload:
    graph = networkx.gnp_random_graph(100, 0.45, seed=1)
    return Workload(networkx.find_cliques, lambda: (graph,), is_lazy=True)


def networkx_floyd_warshall() -> Workload:
    return given(networkx.floyd_warshall, inputs.roads(9))


def networkx_louvain() -> Workload:
    options = "weight", 1, 1e-7, None, 1  # These are the defaults, and then a seed.
    return given(networkx.community.louvain_communities, inputs.social_network(600), *options)


def networkx_spanning_tree() -> Workload:
    return given(networkx.minimum_spanning_tree, inputs.roads(70))


def pathfinding_a_star() -> Workload:
    from pathfinding.core.grid import Grid
    from pathfinding.finder.a_star import AStarFinder

    draw, side = random.Random(1), 140
    cells = [[int(draw.random() > 0.2) for _ in range(side)] for _ in range(side)]
    cells[0][0] = cells[-1][-1] = 1

    def search() -> tuple[Any, ...]:
        grid = Grid(matrix=cells)
        return AStarFinder(), grid.node(0, 0), grid.node(side - 1, side - 1), grid

    return Workload(AStarFinder.find_path, search, checks_arguments=False)


def polyline_decode() -> Workload:
    import polyline

    return given(polyline.decode, polyline.encode(inputs.track(30_000)))


def polyline_encode() -> Workload:
    import polyline

    return given(polyline.encode, inputs.track(15_000))


def pyaes_ctr_encrypt() -> Workload:
    from pyaes import AESModeOfOperationCTR as Cipher

    key, message = random.Random(1).randbytes(32), inputs.prose(20_000).encode()
    return Workload(Cipher.encrypt, lambda: (Cipher(key), message))


def pydes_encrypt() -> Workload:
    import pyDes

    cipher = pyDes.des(random.Random(1).randbytes(8), padmode=pyDes.PAD_PKCS5)
    return given(cipher.encrypt, inputs.prose(1000).encode())


def pymmh3_hash128() -> Workload:
    from pymmh3 import hash128

    return given(hash128, inputs.prose(400_000).encode())


def pypng_read() -> Workload:
    import png
    from PIL import Image

    # Pillow filters the rows as most encoders do, and undoing that is the reader's main work.
    pixels = bytes(value for row in inputs.picture(320, 240) for pixel in row for value in pixel)
    file = io.BytesIO()
    Image.frombytes("RGB", (320, 240), pixels).save(file, "PNG")
    return Workload(
        png.Reader.read_flat, lambda: (png.Reader(bytes=file.getvalue()),), checks_arguments=False
    )


def reedsolo_decode() -> Workload:
    from reedsolo import RSCodec

    codec = RSCodec(32)
    message = codec.encode(inputs.prose(4000).encode())
    for index in range(0, len(message), 31):
        message[index] ^= 0x55
    return given(codec.decode, message)


def reedsolo_encode() -> Workload:
    from reedsolo import RSCodec

    return given(RSCodec(32).encode, inputs.prose(20_000).encode())


def simpy_run() -> Workload:
    import simpy

    waits: list[float] = []

    def customer(bank: Any, tellers: Any, draw: random.Random) -> Iterator[Any]:
        arrival = bank.now
        with tellers.request() as turn:
            yield turn
            waits.append(bank.now - arrival)
            yield bank.timeout(draw.expovariate(0.4))

    def door(bank: Any, tellers: Any, draw: random.Random) -> Iterator[Any]:
        for _ in range(2500):
            bank.process(customer(bank, tellers, draw))
            yield bank.timeout(draw.expovariate(1))

    def open_bank() -> tuple[Any, ...]:
        waits.clear()
        bank = simpy.Environment()
        bank.process(door(bank, simpy.Resource(bank, 3), random.Random(1)))
        return (bank,)

    return Workload(simpy.Environment.run, open_bank, lambda: waits, checks_arguments=False)


def siphash_update() -> Workload:
    from siphash import SipHash_2_4

    key, message = random.Random(1).randbytes(16), inputs.prose(100_000).encode()
    return Workload(SipHash_2_4.update, lambda: (SipHash_2_4(key), message))


def sqlparse_format() -> Workload:
    import sqlparse

    queries = (
        f"select a.id, sum(b.{word}_cost) as total from orders a join items b on a.id = b.id "
        f"where a.kind = '{word}' and b.size > {index} group by a.id order by total desc;"
        for index, word in enumerate(inputs.words(70))
    )
    return given(sqlparse.format, "\n".join(queries))


def sympy_discrete_log() -> Workload:
    from sympy.ntheory import discrete_log, isprime

    prime = next(n for n in range(2**36 + 3, 2**37, 4) if isprime(n) and isprime(n // 2))
    return given(discrete_log, prime, pow(5, 12_345_678_912, prime), 5)


def textdistance_jaro_winkler() -> Workload:
    from textdistance import JaroWinkler

    text = inputs.prose(2500)
    return given(JaroWinkler(external=False), text, inputs.with_typos(text))


def textdistance_smith_waterman() -> Workload:
    from textdistance import SmithWaterman

    return given(SmithWaterman(external=False), *inputs.dna_pair(200))


def umsgpack_unpack() -> Workload:
    import umsgpack

    return given(umsgpack.unpackb, umsgpack.packb(inputs.records(4000)))


def wordninja_split() -> Workload:
    import wordninja

    return given(wordninja.split, "".join(inputs.words(500)))
