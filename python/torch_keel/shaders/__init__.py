"""torch.keel.compile_shader: a user's GLSL compute shader as a function of tensors."""

from typing import TYPE_CHECKING

from torch_keel.shaders.errors import ShaderError

if TYPE_CHECKING:
    from torch_keel.shaders.shader import Shader

__all__ = ["ShaderError", "compile_shader"]


def compile_shader(source: str, *, name: str = "shader") -> "Shader":
    """Compile a Vulkan GLSL compute shader, or raise ShaderError. `name` shows in profiles."""
    from torch_keel.shaders.shader import Shader

    if not isinstance(source, str):
        raise TypeError(f"keel: compile_shader() takes the source as a str, not {source!r}")
    return Shader(source, name)
