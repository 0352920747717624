"""A Pydantic AI tool behind the gate. A refusal goes back to the model as the tool's result."""

from incident import ATTEMPTS, Incident
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from cowitness.ledger import ActionRefused

script = iter([*(ToolCallPart("rollback", each) for each in ATTEMPTS), TextPart("Rolled back.")])
agent = Agent(FunctionModel(lambda messages, info: ModelResponse([next(script)])))
incident = Incident()


@agent.tool_plain
async def rollback(event: str, version: str) -> str:
    """Roll the service back to a release."""
    try:
        async with incident.ledger.gate(
            event,
            action="rollback",
            policy="rollbacks",
            arguments={"version": version},
            by="deployer",
        ):
            return incident.deploy(version)
    except ActionRefused as refusal:
        return f"Refused ({refusal.code}): {refusal}"


for message in agent.run_sync("Checkout is down.").all_messages():
    for part in message.parts:
        if part.part_kind == "tool-return":
            print(" ", part.content)
print("Deploys:", incident.deploys())
