import asyncio

from mendd.base.worker import Workers


async def test_a_call_can_be_cancelled_in_the_middle_of_a_large_answer():
    workers = Workers(seconds=60)
    await workers.call(bytes, 1)
    [process] = workers._idle
    call = asyncio.create_task(workers.call(bytes, 100_000_000))
    while len(process.stdout._buffer) < 1_000_000:
        await asyncio.sleep(0)

    call.cancel()
    await asyncio.wait([call])
    async with asyncio.timeout(30):
        await workers.close()

    assert call.cancelled() and process.returncode is not None
