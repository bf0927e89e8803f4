import pytest

from strikepoint import InputError
from strikepoint.divertor.device import open_device

TYPED = "\ufeffTarget Radius: 175 cm\r\n"
TYPED += "Tile:\r\n  Material: Tungsten\r\n  thickness: 0,8 cm\r\n  start-temperature: 300 K\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_file_as_people_type_it(encoding, tmp_path):
    (tmp_path / "device.yaml").write_bytes(TYPED.encode(encoding))
    device = open_device(tmp_path / "device.yaml")
    assert (device.target_radius, device.tile.thickness, device.tile.first_temperature) == pytest.approx(
        (1.75, 8, 26.85)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("radius: 2", "radius: Extra inputs"),
        ("target_radius: 1750", "less than or equal to 20"),
        ("target_radius: 1,750 mm", "thousands or decimals"),
        ("target_radius: 2 kg", "cannot be converted to m"),
        ("tile: {material: tungsten, thickness: 0.008}", "greater than or equal to 0.2"),
        ("tile: {material: tungsten, thickness: 8, cooling: 4e4}", "needs both"),
        ("tile: [", "not YAML"),
    ],
)
def test_a_slip_is_named(text, message, tmp_path):
    (tmp_path / "device.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        open_device(tmp_path / "device.yaml")
