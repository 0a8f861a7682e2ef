"""The estimates follow a kernel's loops. Reading PTX needs no compiler."""

import ptx
import pytest

# Five trips of eight, in each of three trips of a loop that steps a pointer.
NESTED = """
    ld.param.b64 %rd1, [kernel_param_0];
    add.s64 %rd2, %rd1, 48;
$L__BB0_1:
    mov.b32 %r1, -8;
$L__BB0_2:
    ld.global.nc.v4.b32 {%r2, %r3, %r4, %r5}, [%rd1];
    add.s32 %r1, %r1, 8;
    setp.lt.u32 %p1, %r1, LIMIT;
    @%p1 bra $L__BB0_2;
    add.s64 %rd1, %rd1, 16;
    setp.eq.b64 %p2, %rd1, %rd2;
    @!%p2 bra $L__BB0_1;
    st.global.b8 [%rd1], %r2;
    ret;
"""


@pytest.mark.parametrize(("limit", "trips", "is_exact"), [("32", 5, True), ("%r3", 1, False)])
def test_loops_are_costed_by_their_trips(limit, trips, is_exact):
    repeated, num_bytes = 4 * (3 * trips - 1) + 4 * 2, 16 * 3 * trips + 1
    assert ptx.first_thread(NESTED.replace("LIMIT", limit)) == (repeated, num_bytes, is_exact)
