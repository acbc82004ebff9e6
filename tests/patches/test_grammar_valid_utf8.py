"""A grammar takes the bytes of a character only as Python's decoder does."""

import pytest

from patchq_engine import Sampler, SamplerError

EDGES = [0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0]


def is_taken(sampler, data):
    try:
        for byte in data:
            sampler.accept(3 + byte)
    except SamplerError:
        return False
    return True


@pytest.mark.parametrize("grammar", ['root ::= . "!"', 'root ::= [^a] "!"'])
def test_each_lead_byte(llama, grammar):
    sampler = Sampler(llama, grammar=grammar)
    for lead in range(0xC0, 0x100):
        for second in EDGES:
            data = bytes([lead, second] + [0x80] * ((lead >= 0xE0) + (lead >= 0xF0))) + b"!"
            assert is_taken(sampler.clone(), data) == ("\ufffd" not in data.decode(errors="replace")), data
