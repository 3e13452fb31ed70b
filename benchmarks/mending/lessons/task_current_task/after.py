import asyncio


async def handle(request):
    task = asyncio.current_task()
    return f"{request} on {task.get_name()}"


print(asyncio.run(handle("ping")))
