"""How our labels layers are drawn. napari's contours are one pixel of the image wide, and so break up when zoomed out.

These are GLSL statements that set `gl_FragColor` for the `texcoord` of one pixel of the screen.
"""

_OUTLINE_PIXELS = 1.6
_TINT = 0.22

_OUTLINED = """
    vec4 here = $get_data(texcoord);
    vec2 across = dFdx(texcoord) * {width:.2f};
    vec2 down = dFdy(texcoord) * {width:.2f};
    vec4 around = vec4(
        $get_data(clamp(texcoord + across, 0.0, 1.0)).r, $get_data(clamp(texcoord - across, 0.0, 1.0)).r,
        $get_data(clamp(texcoord + down, 0.0, 1.0)).r, $get_data(clamp(texcoord - down, 0.0, 1.0)).r);
    gl_FragColor = $color_transform(here);
    if (around == vec4(here.r)) gl_FragColor.a *= {tint:.2f};
"""

# Any colour is near some class's, but no class is striped.
HATCHED = """
    gl_FragColor = $color_transform($get_data(texcoord));
    gl_FragColor.rgb *= step(0.5, fract((gl_FragCoord.x + gl_FragCoord.y) / 6.0));
"""


def outlined(*, filled: bool, pixel_ratio: float) -> str:
    """A pixel is on an outline if the label differs a little to its side, above or below."""
    return _OUTLINED.format(width=_OUTLINE_PIXELS * pixel_ratio, tint=_TINT if filled else 0)
