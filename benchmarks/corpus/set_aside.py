"""The third of the corpus that only judges. Do not read or profile it to tune the compiler."""

import io
import random
from typing import Any

import networkx
import numpy
from programs.workload import Workload, given

from . import inputs


def chess_read_game() -> Workload:
    import chess.pgn

    draw, game = random.Random(1), chess.pgn.Game()
    for _ in range(30):  # Each of these is a line of analysis.
        node, board = game, chess.Board()
        while board.ply() < 80 and (moves := list(board.legal_moves)):
            board.push(draw.choice(moves))
            node = node.add_variation(board.peek())
    text = str(game)
    return Workload(chess.pgn.read_game, lambda: (io.StringIO(text),), checks_arguments=False)


def dahuffman_decode() -> Workload:
    from dahuffman import HuffmanCodec

    text = inputs.prose(60_000)
    codec = HuffmanCodec.from_data(text)
    return given(codec.decode, codec.encode(text))


def dijkstar_find_path() -> Workload:
    from dijkstar import Graph, find_path

    graph, side = Graph(undirected=True), 110
    for start, end, minutes in inputs.roads(side).edges(data="weight"):
        graph.add_edge(start, end, minutes)
    return given(find_path, graph, 0, side * side - 1)


def hilbertcurve_distances() -> Workload:
    from hilbertcurve.hilbertcurve import HilbertCurve

    draw = random.Random(1)
    points = [[draw.randrange(1024) for _ in range(3)] for _ in range(3000)]
    return given(HilbertCurve(10, 3).distances_from_points, points)


def lark_earley_parse() -> Workload:
    from lark import Lark

    grammar = """
        ?start: start ("+" | "-") term | term
        ?term: term ("*" | "/") atom | atom
        ?atom: /[0-9]+/ | /[a-z]+/ | "(" start ")"
        %ignore " "
    """
    terms = (f"({word} + {len(word)}) * {index}" for index, word in enumerate(inputs.words(40)))
    return given(Lark(grammar).parse, " - ".join(terms))


def mistune_html() -> Workload:
    import mistune

    return given(mistune.html, inputs.prose(80_000))


def networkx_clustering() -> Workload:
    return given(networkx.clustering, inputs.social_network(2000))


def networkx_maximum_flow() -> Workload:
    return given(networkx.maximum_flow_value, inputs.roads(45), 46, 1978)


def polylabel_pole() -> Workload:
    from polylabel import polylabel

    return given(polylabel, [[list(point) for point in inputs.coastline(800)]], 0.1)


def primefac_factors() -> Workload:
    from primefac import primefac

    def number() -> tuple[Any, ...]:
        random.seed(1)  # Pollard's method draws its starting points from this stream.
        return (10_000_000_019 * 99_999_999_977 * 360,)

    return Workload(primefac, number, is_lazy=True)


def pylev_levenshtein() -> Workload:
    from pylev import levenshtein

    text = inputs.prose(500)
    return given(levenshtein, text, inputs.with_typos(text))


def qrcode_make() -> Workload:
    from qrcode import QRCode

    def code() -> tuple[Any, ...]:
        made = QRCode()
        made.add_data(inputs.prose(400))
        return (made,)

    return Workload(QRCode.make, code)


def sgp4_propagate() -> Workload:
    from sgp4.model import WGS72, Satrec  # `sgp4.api` has the class in C++.

    def day_of_orbits() -> tuple[Any, ...]:
        satellite = Satrec()
        satellite.sgp4init(WGS72, "i", 1, 25_000.0, 3e-5, 0, 0, 7e-4, 1.1, 0.9, 0.3, 0.0676, 2.5)
        minutes = numpy.arange(4000)
        return satellite, numpy.full(len(minutes), 2_458_281.5), minutes / 1440

    return Workload(Satrec.sgp4_array, day_of_orbits)


def snowball_stem_words() -> Workload:
    from snowballstemmer.english_stemmer import EnglishStemmer

    return given(EnglishStemmer().stemWords, inputs.words(4000))


def sympy_ntt() -> Workload:
    from sympy.discrete import ntt

    draw, prime = random.Random(1), 998_244_353
    return given(ntt, [draw.randrange(prime) for _ in range(2**14)], prime)


def tripy_earclip() -> Workload:
    from tripy import earclip

    return given(earclip, inputs.coastline(150))
