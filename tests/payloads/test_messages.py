from dsguard.payloads.messages import message_classes

CLASSES = message_classes(
    {
        "Numbers": ["packed int64 value 1"],
        "Choice": ["oneof bytes text 1", "oneof Numbers numbers 3"],
        "Many": ["repeated Choice choices 1"],
    }
)


def test_writes_the_wire_format():
    many = CLASSES["Many"](choices=[{"numbers": {"value": [1, 300]}}])
    assert many.SerializeToString().hex() == "0a071a050a0301ac02"


def test_reads_unpacked_numbers_and_tells_the_choice():
    choice = CLASSES["Choice"].FromString(bytes.fromhex("1a0408010802"))
    assert (choice.WhichOneof("kind"), list(choice.numbers.value)) == ("numbers", [1, 2])
